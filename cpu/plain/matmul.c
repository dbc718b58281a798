// The linear layer. Its backward pass is two more products and a sum:
//
//   forward    y = x W + bias      x [N, in], W [in, out], y [N, out]
//   backward   d_x = d_y W^T       d_W = x^T d_y       d_bias = the sum of d_y's rows
//
// One loop computes all three products, a tile of the output at a time. It first copies a panel of
// `b` as fp32, and that copy is all that knows b's layout and format. The innermost loop then runs
// along a row of the panel and a row of the tile, which the compiler can vectorize, and both stay
// in the cache.
#include <math.h>

#include "cpu/plain/plain.h"

enum { TILE_ROWS = 64, TILE_COLUMNS = 64, PANEL_DEPTH = 64 };

// gelu(z) = z * gate(z). This is (1 + tanh(u)) / 2, written as 1 / (1 + exp(-2u)).
static float gelu_gate(float z) {
    return 1 / (1 + expf(-2 * GELU_SCALE * (z + GELU_CUBIC * z * z * z)));
}

// By the product rule, with d gate / d u = 2 gate (1 - gate).
static float gelu_slope(float z) {
    float gate = gelu_gate(z);
    return gate + z * 2 * gate * (1 - gate) * GELU_SCALE * (1 + 3 * GELU_CUBIC * z * z);
}

static void store_product(const Matmul *op, int64_t row, int64_t column, float product) {
    int64_t index = row * op->out_stride + column;
    float z = op->bias.data ? product + array_load(op->bias, column) : product;
    switch (op->epilogue) {
    case EPILOGUE_NONE:
        if (op->addend.data) z += array_load(op->addend, index);
        break;
    case EPILOGUE_GELU:
        if (op->gelu_in.data) array_store(op->gelu_in, index, z);
        z *= gelu_gate(z);
        break;
    case EPILOGUE_GELU_BACKWARD: z *= gelu_slope(array_load(op->gelu_in, index)); break;
    }
    array_store_rounded(op->out, index, z, op->rounding);
}

// The product of two bf16 is exact in fp32, so rounding the operands is all that --matmul bf16
// means.
static float operand(const Matmul *op, float value) {
    return op->in_bf16 ? format_round(value, FORMAT_BF16) : value;
}

// panel[p][j] = b[first_k + p, first_column + j], with zeros past the last column.
static void load_panel(float panel[PANEL_DEPTH][TILE_COLUMNS], const Matmul *op, int64_t first_k,
                       int64_t depth, int64_t first_column) {
    int64_t k_step = op->layout == MATMUL_A_BT ? 1 : op->b_stride;
    int64_t column_step = op->layout == MATMUL_A_BT ? op->b_stride : 1;
    int64_t columns = smaller(TILE_COLUMNS, op->n - first_column);
    for (int64_t p = 0; p < depth; p++) {
        Array b = array_from(op->b, (first_k + p) * k_step + first_column * column_step);
        for (int64_t j = 0; j < columns; j++)
            panel[p][j] = operand(op, array_load(b, j * column_step));
        for (int64_t j = columns; j < TILE_COLUMNS; j++) panel[p][j] = 0;
    }
}

static void multiply_tile(const Matmul *op, int64_t first_row, int64_t first_column) {
    int64_t row_step = op->layout == MATMUL_AT_B ? 1 : op->a_stride;
    int64_t k_step = op->layout == MATMUL_AT_B ? op->a_stride : 1;
    int64_t rows = smaller(TILE_ROWS, op->m - first_row);
    float tile[TILE_ROWS][TILE_COLUMNS] = {{0}};
    float panel[PANEL_DEPTH][TILE_COLUMNS];

    for (int64_t first_k = 0; first_k < op->k; first_k += PANEL_DEPTH) {
        int64_t depth = smaller(PANEL_DEPTH, op->k - first_k);
        load_panel(panel, op, first_k, depth, first_column);
        for (int64_t i = 0; i < rows; i++) {
            const float *a =
                (const float *)op->a.data + (first_row + i) * row_step + first_k * k_step;
            for (int64_t p = 0; p < depth; p++) {
                float element = operand(op, a[p * k_step]);
                for (int j = 0; j < TILE_COLUMNS; j++) tile[i][j] += element * panel[p][j];
            }
        }
    }

    int64_t columns = smaller(TILE_COLUMNS, op->n - first_column);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            store_product(op, first_row + i, first_column + j, tile[i][j]);
}

static void multiply_nth_tile(const void *context, int64_t tile) {
    const Matmul *op = context;
    int64_t across = divide_up(op->n, TILE_COLUMNS);
    multiply_tile(op, tile / across * TILE_ROWS, tile % across * TILE_COLUMNS);
}

void cpu_plain_matmul(const Matmul *op) {
    team_for(divide_up(op->m, TILE_ROWS) * divide_up(op->n, TILE_COLUMNS), multiply_nth_tile, op);
}

static void sum_columns(const void *context, int64_t strip) {
    const BiasBackward *op = context;
    int64_t first = strip * TILE_COLUMNS;
    int64_t columns = smaller(TILE_COLUMNS, op->width - first);
    const float *d_out = (const float *)op->d_out.data + first;
    float sums[TILE_COLUMNS] = {0};
    for (int64_t n = 0; n < op->tokens; n++)
        floats_add_scaled(sums, 1, d_out + n * op->width, columns);
    for (int64_t c = 0; c < columns; c++) gradient_store(op->d_bias, first + c, sums[c]);
}

void cpu_plain_bias_backward(const BiasBackward *op) {
    if (op->d_bias.array.data) team_for(divide_up(op->width, TILE_COLUMNS), sum_columns, op);
}
