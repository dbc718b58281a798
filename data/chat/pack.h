// Whole chats, packed into rows. Each chat's positions count from 0, which is also all that
// attention needs to keep it to itself. The rest of a row is padding: token 0, at position 0, not
// scored. The packing is done once, so a row can be read by its number, and a resume finds the
// same.
#pragma once

#include "data/chat/store.h"

typedef struct {
    const ChatStore *store;
    int64_t rows;
    int64_t chats, places, scored; // in all of the rows
    Spool members;                 // [chats] StoredChat, row after row
    Spool starts;                  // [rows + 1] int64_t: each row's first member
} Packing;

typedef struct {
    int64_t first, count; // the chats of the store
    bool is_shuffled;     // otherwise they keep their order
    uint64_t seed;
} PackRequest;

// Close the packing whatever the outcome. The store outlives it.
bool packing_open(Packing *packing, const ChatStore *store, PackRequest request, Error *error);
void packing_close(Packing *packing); // a zeroed one may be closed too

// Fills one row, of the store's seq_len, with row `number`.
bool packing_read_row(Rows row, const Packing *packing, int64_t number, Error *error);

// Appends the tokens before the first answer of the first chat that has one.
bool packing_read_prompt(TokenList *prompt, const Packing *packing, Error *error);
