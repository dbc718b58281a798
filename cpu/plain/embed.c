// The embedding: a token's vector is a row of one table plus a row of another.
//
//   forward    out[b, t] = token_table[tokens[b, t]] + position_table[positions[b, t]]
//   backward   a row's gradient is the sum of d_out over the places that read it
//
// A model with rotary positions (rotary.c) has no position table. These only move memory, so every
// instruction set uses them as they are.
#include <assert.h>

#include "cpu/plain/plain.h"
#include "cpu/workspace.h"

static void token_forward(const void *context, int64_t n) {
    const Embed *op = context;
    Array token = array_from(op->token_table, op->tokens[n] * op->width);
    float *out = (float *)op->out.data + n * op->width;
    for (int64_t c = 0; c < op->width; c++) out[c] = array_load(token, c);
    if (!op->position_table.data) return;
    Array position = array_from(op->position_table, op->positions[n] * op->width);
    for (int64_t c = 0; c < op->width; c++) out[c] += array_load(position, c);
}

void cpu_plain_embed(const Embed *op) {
    team_for(op->rows * op->seq_len, token_forward, op);
}

// An id (a token or a position) can occur anywhere in the batch, so threads that divided the batch
// would race for its row. They divide the table instead: each takes a tile of it, and looks through
// the batch, in order, for the ids that fall inside. The tiles' size does not affect the bits.
enum { TILE_ROWS = 128, TILE_COLUMNS = 1024 }; // at most

typedef struct {
    float sums[TILE_ROWS * TILE_COLUMNS];
    bool occurs[TILE_ROWS];
} TableTile;

static_assert(sizeof(TableTile) <= CPU_THREAD_WORKSPACE_BYTES, "a tile fits a thread's workspace");

typedef enum { TOKEN_TABLE, POSITION_TABLE } Table;

// The row to which place n of the batch adds, or a negative number.
static int64_t row_of_place(const EmbedBackward *op, Table table, int64_t n) {
    return table == TOKEN_TABLE ? embed_gradient_row(op, op->tokens[n]) : op->positions[n];
}

// A table's gradient, cut into tiles.
typedef struct {
    const EmbedBackward *op;
    Table table;
    Gradient d_table;
    int64_t rows, across; // a tile's rows, and the tiles side by side
} Tiling;

static void tile_backward(const void *context, int64_t number) {
    const Tiling *tiling = context;
    const EmbedBackward *op = tiling->op;
    Gradient d_table = tiling->d_table;
    int64_t rows = tiling->rows;
    int64_t first_id = number / tiling->across * rows;
    int64_t first_column = number % tiling->across * TILE_COLUMNS;
    TableTile *tile = cpu_thread_workspace();
    int64_t columns = smaller(TILE_COLUMNS, op->width - first_column);
    int64_t places = op->rows * op->seq_len;
    memset(tile->occurs, 0, sizeof tile->occurs);
    for (int64_t n = 0; n < places; n++) {
        int64_t row = row_of_place(op, tiling->table, n) - first_id;
        if (row < 0 || row >= rows) continue;
        float *sums = tile->sums + row * columns;
        if (!tile->occurs[row]) memset(sums, 0, columns * sizeof(float));
        tile->occurs[row] = true;
        const float *d_out = (const float *)op->d_out.data + n * op->width + first_column;
        floats_add_scaled(sums, 1, d_out, columns);
    }

    for (int64_t row = 0; row < rows; row++) {
        if (!tile->occurs[row]) continue;
        int64_t first = (first_id + row) * op->width + first_column;
        // gradient_store in two loops, which the compiler can then vectorize.
        float *sums = tile->sums + row * columns;
        if (d_table.accumulate)
            for (int64_t c = 0; c < columns; c++) sums[c] += array_load(d_table.array, first + c);
        for (int64_t c = 0; c < columns; c++)
            array_store_rounded(d_table.array, first + c, sums[c], d_table.rounding);
    }
}

// Writes the rows of the ids that occur, and returns the last of those rows plus one.
static int64_t table_backward(Gradient d_table, Table table, const EmbedBackward *op) {
    int64_t end_id = 0;
    for (int64_t n = 0; n < op->rows * op->seq_len; n++)
        end_id = larger(end_id, row_of_place(op, table, n) + 1);
    if (end_id == 0) return 0;
    int64_t rows = smaller(TILE_ROWS, divide_up(end_id, team_size())); // no thread is idle
    Tiling tiling = {op, table, d_table, rows, .across = divide_up(op->width, TILE_COLUMNS)};
    team_for(divide_up(end_id, rows) * tiling.across, tile_backward, &tiling);
    return end_id;
}

static void token_table_backward(const EmbedBackward *op) {
    Gradient d_table = op->d_token_table;
    if (!d_table.array.data) return;
    d_table.accumulate = true; // a tied table is the output layer too, whose gradient is there
    table_backward(d_table, TOKEN_TABLE, op);
}

// Positions count up from 0, so the rows that do not occur are the table's last.
static void position_table_backward(const EmbedBackward *op) {
    Gradient d_table = op->d_position_table;
    if (!d_table.array.data) return;
    int64_t used = table_backward(d_table, POSITION_TABLE, op);
    if (d_table.accumulate) return;
    int64_t row_bytes = op->width * format_bytes(d_table.array.format);
    memset((char *)d_table.array.data + used * row_bytes, 0, (op->context - used) * row_bytes);
}

void cpu_plain_embed_backward(const EmbedBackward *op) {
    token_table_backward(op);
    position_table_backward(op);
}
