#include "cli/plot.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/panel.h"
#include "core/heap.h"

enum { PANEL_WIDTH = 620, PANEL_HEIGHT = 380, MARGIN = 20 };
enum { LEGEND_GAP = 36, LEGEND_ROW = 20, LEGEND_SIZE = 13, SWATCH = 26, NAME_BYTES = 40 };
enum { MOST_POINTS = 600, MOST_RINGS = 50 }; // for each curve, however long
#define RING_RADIUS 3.0

// Okabe and Ito's colours, which colour-blind readers can tell apart. Yellow, the faintest on
// white, comes last.
static const uint32_t palette[] = {0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7,
                                   0xe69f00, 0x56b4e9, 0x000000, 0xf0e442};

typedef enum { MARK_RAW, MARK_SMOOTHED, MARK_VALIDATION, MARK_COUNT } Mark;

static const char *const mark_names[MARK_COUNT] = {"training", "training, smoothed", "validation"};

static Pen pen_for(Mark mark, uint32_t color) {
    if (mark == MARK_RAW) return (Pen){.color = color, .width = 1, .opacity = 0.25};
    return (Pen){.color = color, .width = mark == MARK_SMOOTHED ? 2 : 1.5, .opacity = 1};
}

// When the colours run out, they come again in dashes.
static Pen run_pen(Mark mark, int run) {
    Pen pen = pen_for(mark, palette[run % LENGTH(palette)]);
    pen.dashed = mark == MARK_SMOOTHED && run / LENGTH(palette) % 2 == 1;
    return pen;
}

// A copy without the losses that are not finite in fp32.
static Curve finite_part(Curve curve) {
    Curve finite = {heap_allocate(curve.count, sizeof(CurvePoint)), 0};
    for (int64_t i = 0; i < curve.count; i++)
        if (fabs(curve.points[i].loss) <= (double)FLT_MAX)
            finite.points[finite.count++] = curve.points[i];
    return finite;
}

typedef struct {
    double last_step, lowest, highest;
} Extent;

static void extend(Extent *extent, Curve curve) {
    for (int64_t i = 0; i < curve.count; i++) {
        extent->last_step = fmax(extent->last_step, curve.points[i].step);
        extent->lowest = fmin(extent->lowest, curve.points[i].loss);
        extent->highest = fmax(extent->highest, curve.points[i].loss);
    }
}

static Panel panel_around(const RunCurves *runs, int count) {
    Extent extent = {0, HUGE_VAL, -HUGE_VAL};
    for (int run = 0; run < count; run++) {
        extend(&extent, runs[run].training);
        extend(&extent, runs[run].validation);
    }
    if (extent.lowest > extent.highest) extent = (Extent){1, 0, 1};
    return (Panel){PANEL_LEFT_MARGIN,
                   MARGIN,
                   PANEL_WIDTH,
                   PANEL_HEIGHT,
                   axis_spanning("step", 0, extent.last_step, 1),
                   axis_spanning("loss (nats per token)", extent.lowest, extent.highest, 0.01)};
}

static Point place(const Panel *panel, CurvePoint point) {
    return panel_place(panel, point.step, point.loss);
}

// Number `pick` of `picks` evenly spread points, of which the first and the last are two.
static int64_t spread(int64_t pick, int64_t picks, int64_t count) {
    return picks > 1 ? pick * (count - 1) / (picks - 1) : 0;
}

// A long curve is cut into stretches, and each keeps its lowest and highest point: no spike is
// lost.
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
        points[count++] = place(panel, curve.points[smaller(lowest, highest)]);
        if (lowest != highest)
            points[count++] = place(panel, curve.points[larger(lowest, highest)]);
    }
    if (count > 1) canvas->polyline(canvas, points, count, pen);
}

// The mean over a window centred on the point, so that it does not lag. The window narrows toward
// the start, where the loss falls fast.
static CurvePoint smoothed(Curve curve, int64_t center) {
    int64_t reach = smaller(divide_up(curve.count, 80), center / 4);
    int64_t end = smaller(center + reach + 1, curve.count);
    double sum = 0;
    for (int64_t i = center - reach; i < end; i++) sum += curve.points[i].loss;
    return (CurvePoint){curve.points[center].step, sum / (double)(end - (center - reach))};
}

static void draw_smoothed(Canvas *canvas, const Panel *panel, Curve curve, Pen pen) {
    Point points[MOST_POINTS];
    int count = (int)smaller(curve.count, MOST_POINTS);
    for (int i = 0; i < count; i++)
        points[i] = place(panel, smoothed(curve, spread(i, count, curve.count)));
    if (count > 1) canvas->polyline(canvas, points, count, pen);
    if (count == 1) canvas->ring(canvas, points[0], pen.width / 2, pen); // a dot
}

static void draw_validation(Canvas *canvas, const Panel *panel, Curve curve, Pen pen) {
    int64_t count = smaller(curve.count, MOST_RINGS);
    for (int64_t i = 0; i < count; i++)
        canvas->ring(canvas, place(panel, curve.points[spread(i, count, curve.count)]), RING_RADIUS,
                     pen);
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

static void draw_legend_row(Canvas *canvas, double left, int row, const char *text, Mark mark,
                            Pen pen) {
    double y = MARGIN + LEGEND_ROW * (row + 0.5);
    if (mark == MARK_VALIDATION)
        canvas->ring(canvas, (Point){left + SWATCH / 2.0, y}, RING_RADIUS, pen);
    else
        canvas_line(canvas, (Point){left, y}, (Point){left + SWATCH, y}, pen);
    canvas->text(canvas, (Point){left + SWATCH + LEGEND_SIZE / 2.0, y}, text,
                 (Lettering){.size = LEGEND_SIZE});
}

// The runs' colours, an empty row, and what the marks mean.
static void draw_legend(Canvas *canvas, double left, const RunCurves *runs, int count) {
    bool has_validation = false;
    for (int run = 0; run < count; run++) {
        draw_legend_row(canvas, left, run, label_of(&runs[run]).text, MARK_SMOOTHED,
                        run_pen(MARK_SMOOTHED, run));
        has_validation = has_validation || runs[run].validation.count > 0;
    }
    for (int mark = 0; mark < MARK_COUNT; mark++)
        if (mark != MARK_VALIDATION || has_validation)
            draw_legend_row(canvas, left, count + 1 + mark, mark_names[mark], (Mark)mark,
                            pen_for((Mark)mark, 0x555555));
}

static int legend_width(const RunCurves *runs, int count) {
    int64_t letters = (int64_t)strlen(mark_names[MARK_SMOOTHED]);
    for (int run = 0; run < count; run++)
        letters = larger(letters, (int64_t)strlen(label_of(&runs[run]).text));
    return SWATCH + (int)((double)(letters + 1) * CANVAS_LETTER_WIDTH * LEGEND_SIZE);
}

// One kind of mark at a time, so that no run's faint line covers another's strong one.
static void draw_losses(Canvas *canvas, const RunCurves *runs, int count) {
    Panel panel = panel_around(runs, count);
    panel_draw(canvas, &panel);
    for (int run = 0; run < count; run++)
        draw_raw(canvas, &panel, runs[run].training, run_pen(MARK_RAW, run));
    for (int run = 0; run < count; run++)
        draw_smoothed(canvas, &panel, runs[run].training, run_pen(MARK_SMOOTHED, run));
    for (int run = 0; run < count; run++)
        draw_validation(canvas, &panel, runs[run].validation, run_pen(MARK_VALIDATION, run));
}

bool plot_write_losses(const char *path, const RunCurves *runs, int count, Error *error) {
    RunCurves *finite = heap_allocate(count, sizeof *finite);
    for (int run = 0; run < count; run++)
        finite[run] = (RunCurves){runs[run].name, finite_part(runs[run].training),
                                  finite_part(runs[run].validation)};

    int legend_left = PANEL_LEFT_MARGIN + PANEL_WIDTH + LEGEND_GAP;
    int legend_height = LEGEND_ROW * (count + 1 + MARK_COUNT);
    int height = MARGIN + (int)larger(PANEL_HEIGHT + PANEL_BOTTOM_MARGIN, legend_height);
    Canvas *canvas = canvas_open_svg(legend_left + legend_width(runs, count), height);
    draw_losses(canvas, finite, count);
    draw_legend(canvas, legend_left, finite, count);

    for (int run = 0; run < count; run++) metrics_free_curves(&finite[run]);
    free(finite);
    return canvas->save_and_free(canvas, path, error);
}
