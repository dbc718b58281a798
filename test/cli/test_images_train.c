// The program on a folder of images: training, resuming, scoring and drawing.
#include "core/io/file.h"
#include "data/image/palette.h"
#include "test/support/data_support.h"
#include "test/support/image_files.h"
#include "test/support/program.h"

#define ON_FLAGS                                                                                   \
    "--data flags --image-size 4 --layers 1 --heads 2 --width 32 --batch 8 --device cpu "

enum { SIDE = 4, ZOOM = 24, GUTTER = 4, PITCH = SIDE * ZOOM + GUTTER, GRID = 4 * PITCH + GUTTER };

// A flag is orange or blue, with a white top row and a black pixel at the left of its second.
static const uint8_t *flag_color(int kind, int x, int y) {
    static const uint8_t colors[][3] = {{255, 128, 0}, {0, 40, 200}, {255, 255, 255}, {0, 0, 0}};
    return colors[y == 0 ? 2 : y == 1 && x == 0 ? 3 : kind];
}

// Both kinds, as PNG and as BMP, in several sizes.
static void write_flags(void) {
    skip_without_images();
    test_shell("mkdir flags");
    for (int i = 0; i < 40; i++) {
        int zoom = 1 + i % 3, side = SIDE * zoom;
        uint8_t rgb[SIDE * 3 * SIDE * 3][3];
        for (int pixel = 0; pixel < side * side; pixel++)
            memcpy(rgb[pixel], flag_color(i % 2, pixel % side / zoom, pixel / side / zoom), 3);
        char path[32];
        snprintf(path, sizeof path, "flags/%02d.%s", i, i % 5 ? "png" : "BMP");
        if (i % 5)
            write_png(path, side, side, PNG_RGB, 8, (const uint8_t *)rgb);
        else
            write_bmp(path, side, side, (const uint8_t *)rgb);
    }
}

static bool cell_shows_flag(const uint8_t *grid, int cell, int kind) {
    int left = GUTTER + cell % 4 * PITCH, top = GUTTER + cell / 4 * PITCH;
    for (int y = 0; y < SIDE * ZOOM; y++)
        for (int x = 0; x < SIDE * ZOOM; x++)
            if (memcmp(grid + ((int64_t)(top + y) * GRID + left + x) * 3,
                       flag_color(kind, x / ZOOM, y / ZOOM), 3) != 0)
                return false;
    return true;
}

TEST(images_are_learnt_and_drawn) {
    write_flags();
    test_train(ON_FLAGS "--steps 300 --lr 1e-2 --sample-every 300 --out run");
    CHECK(file_exists("run/sample.png"));

    // All that cannot be known of a flag's 16 pixels is one toss of a coin.
    const char *scores = test_train("eval run --device cpu --data flags --json").out;
    CHECK_NEAR(program_json_number(scores, NULL, "loss"), log(2) / 16, 0.005);

    test_train("sample run --device cpu --top-p 0.95 --out grid.png");
    const uint8_t *grid = read_square("grid.png", GRID);
    int drawn[2] = {0};
    for (int cell = 0; cell < 16; cell++)
        for (int kind = 0; kind < 2; kind++) drawn[kind] += cell_shows_flag(grid, cell, kind);
    CHECK_EQUAL(drawn[0] + drawn[1], 16);
    CHECK(drawn[0] > 0 && drawn[1] > 0);

    test_train("sample run --device cpu --top-p 0.95 --out same.png");
    test_train("sample run --device cpu --top-p 0.95 --seed 2 --out other.png");
    CHECK(test_files_equal("grid.png", "same.png") && !test_files_equal("grid.png", "other.png"));
}

QUICK_TEST(images_run_resumes_bit_for_bit) {
    write_flags();
    test_train(ON_FLAGS "--schedule constant --warmup 2 --eval-every 3 --steps 9 --out whole");
    test_train(ON_FLAGS "--schedule constant --warmup 2 --eval-every 3 --steps 3 --out parts");
    test_train("--resume parts --device cpu --steps 9");
    program_check_same_runs("whole", "parts");
}

TEST(images_palette_stays_with_the_model) {
    write_flags();
    test_train(ON_FLAGS "--steps 2 --out run");
    Error error;
    Palette saved, wanted = {SIDE, 4, {{0, 0, 0}, {0, 40, 200}, {255, 128, 0}, {255, 255, 255}}};
    CHECK_SUCCEEDS(palette_load(&saved, "run/latest", &error));
    CHECK(palette_equal(&saved, &wanted));

    test_shell("mkdir greys");
    write_jpeg("greys/a.jpg", 2, 1, (uint8_t[]){30, 90}, 0, false);
    write_jpeg("greys/b.JPEG", 1, 2, (uint8_t[]){130, 190}, 6, false);
    test_train("--init run --data greys --val-fraction 0 --steps 2 --device cpu --out tuned");
    CHECK(test_files_equal("run/latest/palette.json", "tuned/latest/palette.json"));
}

TEST(images_that_validate_or_were_drawn_stay_out_of_the_palette) {
    write_flags();
    test_train(ON_FLAGS "--steps 1 --sample-every 1 --out flags/run");
    test_train("sample flags/run --device cpu --out flags/grid.png");
    test_train("plot flags/run --out flags/plot.png");
    write_bmp("flags/green.bmp", 1, 1, (uint8_t[]){0, 255, 0});
    test_train(ON_FLAGS "--val-data flags/green.bmp --steps 1 --out again");
    CHECK(test_files_equal("flags/run/latest/palette.json", "again/latest/palette.json"));
}

TEST(images_mistakes_are_refused) {
    write_flags();
    program_write_text("a.txt", 2000, 1);
    test_train(ON_FLAGS "--steps 1 --out run");
    test_train(SMALL_MODEL "--data a.txt --steps 1 --device cpu --out writer");
    test_shell("cp -R flags damaged && head -c 60 flags/01.png >damaged/cut.png");
    test_shell("cp -RL run/latest colourless && echo '{}' >colourless/palette.json");
    static const char *const refused[][2] = {
        {"--data damaged --image-size 4 --steps 1", "damaged/cut.png"},
        {"eval run --data damaged", "damaged/cut.png"},
        {"--data flags --image-size 257", "--image-size"},
        {"--data flags --data a.txt --steps 1", "a.txt"},
        {"--init run --data flags --image-size 8 --steps 1", "--image-size 8"},
        {"eval run --data a.txt", "a.txt"},
        {"eval writer --data flags", "flags"},
        {"sample run --out grid.jpg", "--out FILE.png"},
        {"sample run --out a.txt/grid.png", "a.txt"},
        {"sample colourless --out grid.png", "palette.json"},
    };
    for (int i = 0; i < LENGTH(refused); i++) {
        test_note("%s", refused[i][0]);
        Outcome outcome = test_shell("\"$TRAIN\" %s --device cpu", refused[i][0]);
        CHECK(outcome.status == 1 || outcome.status == 2);
        CHECK_CONTAINS(outcome.err, refused[i][1]);
    }
}
