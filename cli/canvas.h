// The few marks that a figure is made of, whatever its file format. Lengths are in pixels, from
// the top left corner.
#pragma once

#include "core/error.h"

typedef struct {
    double x, y;
} Point;

typedef struct {
    uint32_t color; // 0xRRGGBB
    double width, opacity;
    bool dashed;
} Pen;

// Which part of a text lies at its position.
typedef enum { ANCHOR_START, ANCHOR_MIDDLE, ANCHOR_END } Anchor;

typedef struct {
    double size;
    Anchor anchor;
    bool upward; // reads from bottom to top
} Lettering;

#define CANVAS_INK 0x222222U
#define CANVAS_LETTER_WIDTH 0.62 // a generous mean, as a share of the text's size

typedef struct Canvas Canvas;
struct Canvas {
    void (*polyline)(Canvas *canvas, const Point *points, int count, Pen pen);
    void (*ring)(Canvas *canvas, Point center, double radius, Pen pen); // white inside
    // `at` is halfway up the letters. The text may hold any bytes.
    void (*text)(Canvas *canvas, Point at, const char *text, Lettering lettering);
    // Replaces the file atomically, and frees the canvas whatever the outcome.
    bool (*save_and_free)(Canvas *canvas, const char *path, Error *error);
};

static inline void canvas_line(Canvas *canvas, Point from, Point to, Pen pen) {
    canvas->polyline(canvas, (Point[]){from, to}, 2, pen);
}

// A white page.
Canvas *canvas_open_svg(int width, int height);
