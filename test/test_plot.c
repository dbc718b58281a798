// loss.svg: where values land, and what odd runs do to it.
#include "cli/panel.h"
#include "cli/plot.h"
#include "test/test.h"

static const char *drawn(int64_t *bytes, const RunCurves *runs, int count) {
    Error error;
    CHECK_THAT(plot_write_losses("loss.svg", runs, count, &error), "%s", error.message);
    const char *svg = test_read_file(bytes, "loss.svg");
    CHECK(!strstr(svg, "nan") && !strstr(svg, "inf"));
    CHECK_CONTAINS(svg, "</svg>\n");
    return svg;
}

QUICK_TEST(plot_ticks_are_round) {
    // low, high and finest; then the axis's low, high and spacing
    static const double cases[][6] = {
        {0, 2000, 1, 0, 2000, 500}, {1.87, 5.54, 0.01, 1.5, 6, 0.5},
        {0, 3, 1, 0, 3, 1},         {2, 2, 0.01, 1.99, 2.01, 0.01},
        {0, 0, 1, 0, 1, 1},         {-0.13, 0.02, 0.001, -0.14, 0.02, 0.02}};
    for (int i = 0; i < LENGTH(cases); i++) {
        test_note("case %d", i);
        Axis axis = axis_spanning("", cases[i][0], cases[i][1], cases[i][2]);
        CHECK_NEAR(axis.low, cases[i][3], 1e-12);
        CHECK_NEAR(axis.high, cases[i][4], 1e-12);
        CHECK_NEAR(axis.spacing, cases[i][5], 1e-12);
    }
}

// The panel spans x from 76 to 696, and y from 20 to 400.
QUICK_TEST(plot_places_finite_points) {
    CurvePoint training[] = {{1, 5}, {2, (double)NAN}, {3, HUGE_VAL}, {4, 1}};
    CurvePoint validation[] = {{2, 2}, {4, 1e300}};
    RunCurves run = {"a<b>&\033\xff\u00e9", {training, 4}, {validation, 2}};
    const char *svg = drawn(NULL, &run, 1);
    CHECK_CONTAINS(svg, "\"231.0,20.0 696.0,400.0\" fill=\"none\" stroke=\"#0072b2\"");
    CHECK_CONTAINS(svg, "<circle cx=\"386.0\" cy=\"305.0\"");
    CHECK_CONTAINS(svg, ">a&lt;b&gt;&amp;\ufffd\ufffd\u00e9</text>");
    CHECK_CONTAINS(svg, ">2.5</text>");
    CHECK_CONTAINS(svg, ">step</text>");
}

QUICK_TEST(plot_survives_few_points_and_many_runs) {
    RunCurves runs[30] = {0};
    drawn(NULL, runs, 1);
    runs[0].training = (Curve){&(CurvePoint){1, 2}, 1};
    CHECK_CONTAINS(drawn(NULL, runs, 1), "<circle cx=\"696.0\" cy=\"210.0\"");
    runs[0].training.points->loss = 3e38;
    runs[1].name = "a/very/long/path/to/a/folder/of/many/runs/that/ends/in/seed-2";
    const char *svg = drawn(NULL, runs, LENGTH(runs));
    CHECK_CONTAINS(svg, "ends/in/seed-2<");
    CHECK_CONTAINS(svg, "stroke-dasharray");

    Error error;
    CHECK(!plot_write_losses("absent/loss.svg", runs, 1, &error));
    CHECK_CONTAINS(error.message, "absent/loss.svg");
}

TEST(plot_of_a_million_steps_is_small_and_keeps_a_spike) {
    enum { STEPS = 1000000, SPIKE = 500000 };
    Curve curve = {test_allocate(STEPS, sizeof(CurvePoint)), STEPS};
    for (int64_t step = 1; step <= STEPS; step++)
        curve.points[step - 1] = (CurvePoint){(double)step, step == SPIKE ? 9 : step % 2 ? 1 : 3};
    int64_t bytes = 0;
    const char *svg = drawn(&bytes, &(RunCurves){"long", curve, curve}, 1);
    CHECK(bytes < 40 * KIB);
    CHECK_CONTAINS(svg, " 386.0,20.0 ");                 // the spike, in the raw line
    CHECK_CONTAINS(svg, " 696.0,352.5\" fill=\"none\""); // the smoothed line ends at 2
}
