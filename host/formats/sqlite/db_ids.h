// The inside of a kp_db_writer: the ids that it has given to strings, addresses and stacks, and the
// rows that wait for SQLite.
#pragma once

#include "base/map.h"
#include "base/workers.h"
#include "formats/sqlite/db.h"
#include "formats/sqlite/db_inserter.h"
#include "stack/symbolizer.h"
#include "table/index.h"

enum {
    KP_DB_DATA_TYPES = 4 // as many as KP_DATA_TYPE_COLUMNS
};

// The file's tables, after those of enum kp_db_entry.
enum {
    KP_DB_FRAMES = KP_ENTRY_KINDS,
    KP_DB_ROWS,
    KP_DB_TABLES
};

// One table of the file. A row's id is `base` plus the id of its key.
struct kp_db_keys {
    struct kp_strings *keys;
    int64_t base;
};

// The key of a row of kperf_stack. Key 0 is the empty stack.
struct kp_db_stack_key {
    int64_t code;
    uint32_t caller;
    uint32_t script; // the key that ends in its innermost frame of a runtime, or 0
};

// A module that the file has a row for. It is held, since its address is its key.
struct kp_db_module {
    struct kp_module *module;
    int64_t id;
    int64_t first_code; // none of its rows of kperf_code has a lower id
    uint64_t revision;  // when it was first stored
};

struct kp_db_writer {
    struct kp_database *database;
    struct kp_db_keys entries[KP_ENTRY_KINDS];
    struct kp_db_inserter inserters[KP_DB_TABLES];
    size_t added_values;
    struct kp_task inserting; // while it runs, the database and the last two fields are its own
    KP_VEC(struct kp_db_stack_key) stack_keys;
    struct kp_index stack_index; // leaves out each key that directly follows its caller
    struct kp_map modules;       // kp_db_module by address
    int64_t module_count;
    bool failed;
    struct kp_error error;
};

// A column on its way into the file.
struct kp_db_source {
    const struct kp_column *column;
    const struct kp_db_type *type;
    struct kp_stacks *stacks;
    const struct kp_column *types[KP_DB_DATA_TYPES]; // of data addresses, or NULL
    // The file's ids, by the column's own.
    struct kp_map texts; // of its pool, or of its symbolizer's
    struct kp_map locations;
    int64_t *codes;              // by frame
    bool *is_script;             // likewise, once it has a code
    uint32_t *stack_keys;        // by stack
    struct kp_strings *accesses; // each a struct access
    KP_VEC(int64_t) data;        // by its id there
    KP_VEC(uint32_t) path;
};

// `typed` is as kp_table_with_data_types gives it.
struct kp_db_source kp_db_source_open(const struct kp_column *column, const struct kp_table *typed);
void kp_db_source_close(struct kp_db_source *source);

// Adds a row of the columns, and whatever it is the first to refer to.
void kp_db_add_row(struct kp_db_writer *writer, struct kp_db_source *sources, size_t count,
                   size_t row);

// For both, `known` has the ids that were given to that symbolizer's strings.
int64_t kp_db_store_name(struct kp_db_writer *writer, struct kp_map *known,
                         struct kp_symbolizer *symbolizer, uint32_t id);
void kp_db_store_frames(struct kp_db_writer *writer, struct kp_map *known,
                        struct kp_symbolizer *symbolizer, struct kp_stack_node node, int64_t code);
