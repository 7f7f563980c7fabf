// Turns the ids in a .db file's rows into strings, addresses and stacks of a builder's generation.
//
// The writer numbers addresses and stacks as they first come up, so a batch of rows mostly refers
// to those that follow the last batch's. Such a run of ids is read in one scan; any other is looked
// up.
#pragma once

#include "base/map.h"
#include "formats/sqlite/db.h"
#include "formats/sqlite/db_scan.h"
#include "stack/store.h"
#include "table/builder.h"

// A row of kperf_code. Zeroed, it is nowhere.
struct kp_db_code {
    uint64_t ip;
    int64_t place;
    // The store's ids; 0 until they are needed in this generation.
    uint32_t location;
    uint32_t frame;
};

// A row of kperf_data. Strings are ids in the builder's pool, and 0 for none.
struct kp_db_data {
    uint64_t start; // of the variable
    uint32_t location;
    uint32_t module_name;
    uint32_t symbol;
    uint32_t type;
    uint32_t field;
    uint32_t untyped;
    bool has_offset;
    int64_t offset;
};

// What the ids of one table have become; 0 where that is not known.
struct kp_db_known {
    int64_t first;
    KP_VEC(uint64_t) run; // from `first`
    struct kp_map others;
};

struct kp_db_entries {
    struct kp_database *database;
    struct kp_builder *builder;
    struct sqlite3_stmt *selects[KP_ENTRY_KINDS];
    // Modules outlast a generation, so that stacks stay equal; and so do the addresses in them.
    struct kp_db_known known[KP_ENTRY_KINDS];
    KP_VEC(struct kp_db_code) codes;
    KP_VEC(struct kp_db_data) data;
    bool failed; // after which ids become 0
    struct kp_error error;
};

// It borrows both. Free it even if this fails.
bool kp_db_entries_init(struct kp_db_entries *entries, struct kp_database *database,
                        struct kp_builder *builder, struct kp_error *err);
void kp_db_entries_free(struct kp_db_entries *entries);

// Call this when the builder has begun a new generation.
void kp_db_entries_renew(struct kp_db_entries *entries);

void kp_db_note_damage(struct kp_db_entries *entries, const char *problem);

// Reads ahead the addresses or stacks that one column of a piece refers to.
void kp_db_entries_prepare(struct kp_db_entries *entries, enum kp_db_entry kind,
                           const struct kp_db_piece *piece, size_t column);
// The same for all in the file, unless they are far more than so many rows would have.
void kp_db_entries_prepare_all(struct kp_db_entries *entries, enum kp_db_entry kind, size_t rows);

uint32_t kp_db_text(struct kp_db_entries *entries, int64_t id);
struct kp_db_code kp_db_code(struct kp_db_entries *entries, int64_t id);
uint32_t kp_db_stack(struct kp_db_entries *entries, int64_t id);
// The stack of just that address.
uint32_t kp_db_frame(struct kp_db_entries *entries, int64_t id);
// Also tells the address's module its name. Valid until the next call.
const struct kp_db_data *kp_db_data(struct kp_db_entries *entries, int64_t id, uint64_t address);
