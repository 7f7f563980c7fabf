// Reads the numbers in many rows of a .db file, in pieces. Where the file holds still, each thread
// reads pieces through a connection of its own.
#pragma once

#include "formats/sqlite/database.h"

// Of a string or a blob it keeps only the type.
struct kp_db_cell {
    union {
        int64_t integer; // 0 for NULL
        double real;
    };
    int type; // SQLITE_NULL and so on
};

struct kp_db_piece {
    size_t rows;
    size_t width;
    KP_VEC(struct kp_db_cell) cells; // by row
};

enum {
    KP_DB_PIECE_ROWS = 4096
};

// Sets `piece` to the next `rows` of a statement, or fewer at its end.
bool kp_db_fetch(const struct kp_database *database, struct sqlite3_stmt *statement, size_t rows,
                 struct kp_db_piece *piece, struct kp_error *err);

// False ends the scan.
typedef bool kp_db_consumer(void *context, const struct kp_db_piece *piece);

// Runs `select` for pieces of the ids from `first` to `last`, whose bounds are its two parameters.
// `consume` gets them in order, on this thread, and may use `database`. Returns false, and fills
// `err`, only for a failure of its own.
bool kp_db_scan(struct kp_database *database, const char *select, int64_t first, int64_t last,
                kp_db_consumer *consume, void *context, struct kp_error *err);
