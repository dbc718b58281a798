// The figure of runs: each one's training loss, raw and smoothed, and its validation loss.
#include "cli/plot/plot.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/plot/panel.h"
#include "cli/plot/plot_parts.h"
#include "core/heap.h"
#include "data/image/image.h"

enum { PANEL_WIDTH = 620, PANEL_HEIGHT = 380, BORDER = 20 };
enum { NAME_BYTES = 40 };
// A longer legend takes more columns. A taller panel would cost every curve more pixels.
enum { MOST_LEGEND_ROWS = 32 };
enum { MOST_POINTS = 600, MOST_RINGS = 50 }; // for each curve, however long
#define RING_RADIUS 3.0

typedef enum { MARK_RAW, MARK_SMOOTHED, MARK_VALIDATION, MARK_COUNT } Mark;

static const char *const mark_names[MARK_COUNT] = {"training", "training, smoothed", "validation"};

// Only the smoothed line takes the dashes of the run's pen.
static Pen pen_for(Mark mark, Pen pen) {
    if (mark == MARK_RAW) return (Pen){.color = pen.color, .width = 1, .opacity = 0.25};
    if (mark == MARK_VALIDATION) return (Pen){.color = pen.color, .width = 1.5, .opacity = 1};
    return pen;
}

static Pen run_pen(Mark mark, int run) {
    return pen_for(mark, plot_pen(run));
}

// A copy without the losses that are not finite in fp32.
static Curve finite_part(Curve curve) {
    Curve finite = {heap_allocate(curve.count, sizeof(CurvePoint)), 0};
    for (int64_t i = 0; i < curve.count; i++)
        if (plot_can_draw(curve.points[i].loss)) finite.points[finite.count++] = curve.points[i];
    return finite;
}

static Curve raw_curve(const RunCurves *run) {
    return run->extremes.count > 0 ? run->extremes : run->training;
}

typedef struct {
    double last_step, lowest, highest;
} DataRange;

static void extend(DataRange *extent, Curve curve, int64_t first) {
    for (int64_t i = first; i < curve.count; i++) {
        extent->last_step = fmax(extent->last_step, curve.points[i].step);
        extent->lowest = fmin(extent->lowest, curve.points[i].loss);
        extent->highest = fmax(extent->highest, curve.points[i].loss);
    }
}

// Runs are drawn together to see where they differ, so the steep early drop may be off the scale.
static Panel panel_around(const RunCurves *runs, int count, int height) {
    DataRange extent = {0, HUGE_VAL, -HUGE_VAL};
    for (int run = 0; run < count; run++) {
        Curve raw = raw_curve(&runs[run]);
        extend(&extent, raw, count > 1 ? raw.count / 20 : 0);
        extend(&extent, runs[run].validation, 0);
    }
    if (extent.lowest > extent.highest) extent = (DataRange){1, 0, 1};
    return (Panel){PANEL_LEFT_BORDER,
                   BORDER,
                   PANEL_WIDTH,
                   height,
                   axis_spanning("step", 0, extent.last_step, 1),
                   axis_spanning("loss (nats per token)", extent.lowest, extent.highest, 0.01)};
}

static Point values_of(CurvePoint point) {
    return (Point){point.step, point.loss};
}

static Point place(const Panel *panel, CurvePoint point) {
    return panel_place(panel, point.step, point.loss);
}

// A long curve is cut into stretches. Each keeps its lowest and highest point, and so its spikes.
static void draw_raw(Canvas *canvas, const Panel *panel, Curve curve, Pen pen) {
    Point points[2 * MOST_POINTS];
    int count = 0;
    int64_t stretches = smaller(curve.count, MOST_POINTS);
    for (int64_t stretch = 0; stretch < stretches; stretch++) {
        int64_t lowest = stretch * curve.count / stretches;
        int64_t highest = lowest;
        for (int64_t i = lowest; i < (stretch + 1) * curve.count / stretches; i++) {
            if (curve.points[i].loss < curve.points[lowest].loss) lowest = i;
            if (curve.points[i].loss > curve.points[highest].loss) highest = i;
        }
        points[count++] = values_of(curve.points[smaller(lowest, highest)]);
        if (lowest != highest) points[count++] = values_of(curve.points[larger(lowest, highest)]);
    }
    panel_draw_curve(canvas, panel, points, count, pen);
}

static void draw_smoothed(Canvas *canvas, const Panel *panel, Curve curve, Pen pen) {
    Point points[MOST_POINTS];
    int64_t reach = divide_up(curve.count, 80);
    int count = (int)smaller(curve.count, MOST_POINTS);
    for (int i = 0; i < count; i++)
        points[i] = values_of(plot_smoothed(curve, plot_pick(i, count, curve.count), reach));
    panel_draw_curve(canvas, panel, points, count, pen);
    if (count == 1)
        canvas->ring(canvas, place(panel, curve.points[0]), pen.width / 2, pen); // a dot
}

static void draw_validation(Canvas *canvas, const Panel *panel, Curve curve, Pen pen) {
    int64_t count = smaller(curve.count, MOST_RINGS);
    for (int64_t i = 0; i < count; i++)
        canvas->ring(canvas, place(panel, curve.points[plot_pick(i, count, curve.count)]),
                     RING_RADIUS, pen);
}

typedef struct {
    char text[NAME_BYTES + 4];
} Label;

// A long name keeps its end, where the paths of runs differ.
static Label label_of(const RunCurves *run) {
    const char *name = run->name ? run->name : "run";
    const char *start = name + larger(0, (int64_t)strlen(name) - NAME_BYTES);
    while (start > name && (*start & 0xc0) == 0x80) start++; // not inside a UTF-8 character
    Label label;
    snprintf(label.text, sizeof label.text, "%s%s", start > name ? "..." : "", start);
    return label;
}

typedef struct {
    int left, column_width, rows; // rows in a column
} Legend;

static void draw_legend_row(Canvas *canvas, Legend legend, int row, const char *text, Mark mark,
                            Pen pen) {
    int column = row / legend.rows;
    double left = legend.left + (double)column * legend.column_width;
    double y = BORDER + LEGEND_ROW * (row % legend.rows + 0.5);
    if (mark == MARK_VALIDATION)
        canvas->ring(canvas, (Point){left + LEGEND_SWATCH / 2.0, y}, RING_RADIUS, pen);
    else
        canvas_line(canvas, (Point){left, y}, (Point){left + LEGEND_SWATCH, y}, pen);
    plot_legend_text(canvas, (Point){left, y}, text);
}

// The runs' colours, an empty row, and what the marks mean.
static void draw_legend(Canvas *canvas, Legend legend, const RunCurves *runs, int count) {
    Pen grey = plot_pen(0);
    grey.color = 0x555555;
    bool has_validation = false;
    for (int run = 0; run < count; run++) {
        draw_legend_row(canvas, legend, run, label_of(&runs[run]).text, MARK_SMOOTHED,
                        run_pen(MARK_SMOOTHED, run));
        has_validation = has_validation || runs[run].validation.count > 0;
    }
    for (int mark = 0; mark < MARK_COUNT; mark++)
        if (mark != MARK_VALIDATION || has_validation)
            draw_legend_row(canvas, legend, count + 1 + mark, mark_names[mark], (Mark)mark,
                            pen_for((Mark)mark, grey));
}

static int legend_width(const RunCurves *runs, int count) {
    int64_t width = plot_legend_width(mark_names[MARK_SMOOTHED]);
    for (int run = 0; run < count; run++)
        width = larger(width, plot_legend_width(label_of(&runs[run]).text));
    return (int)width;
}

// One kind of mark at a time, so that no run's faint line covers another's strong one.
static void draw_losses(Canvas *canvas, const RunCurves *runs, int count, int height) {
    Panel panel = panel_around(runs, count, height - BORDER - PANEL_BOTTOM_BORDER);
    panel_draw(canvas, &panel);
    for (int run = 0; run < count; run++) {
        Pen pen = run_pen(MARK_RAW, run);
        pen.opacity /= count; // so that together they stay faint
        draw_raw(canvas, &panel, raw_curve(&runs[run]), pen);
    }
    for (int run = 0; run < count; run++)
        draw_smoothed(canvas, &panel, runs[run].training, run_pen(MARK_SMOOTHED, run));
    for (int run = 0; run < count; run++)
        draw_validation(canvas, &panel, runs[run].validation, run_pen(MARK_VALIDATION, run));
}

bool plot_write_losses(const char *path, const RunCurves *runs, int count, Error *error) {
    RunCurves *finite = heap_allocate(count, sizeof *finite);
    for (int run = 0; run < count; run++)
        finite[run] =
            (RunCurves){runs[run].name, finite_part(runs[run].training),
                        finite_part(runs[run].validation), finite_part(runs[run].extremes)};

    int rows = count + 1 + MARK_COUNT, columns = (int)divide_up(rows, MOST_LEGEND_ROWS);
    Legend legend = {PANEL_LEFT_BORDER + PANEL_WIDTH + LEGEND_GAP, legend_width(runs, count),
                     (int)divide_up(rows, columns)};
    int height =
        BORDER + (int)larger(PANEL_HEIGHT + PANEL_BOTTOM_BORDER, (int64_t)LEGEND_ROW * legend.rows);
    Canvas *canvas = plot_open_canvas(path, legend.left + columns * legend.column_width, height);
    draw_losses(canvas, finite, count, height);
    draw_legend(canvas, legend, finite, count);

    for (int run = 0; run < count; run++) metrics_free_curves(&finite[run]);
    free(finite);
    return canvas->save_and_free(canvas, path, error);
}

bool plot_has_png(void) {
    return image_is_built_in();
}
