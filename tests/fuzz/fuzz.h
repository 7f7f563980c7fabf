// What the libFuzzer targets share. Any input must give a result or an error with a message.
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "table/table.h"

#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
const char *__lsan_default_suppressions(void);

// libelf loses a few bytes on some damaged inputs. libuv's loop is held by Lua's heap, which
// the sanitizer does not search.
const char *__lsan_default_suppressions(void)
{
    return "leak:libelf.so\nleak:uv_\n";
}

// The host ends by this when it is out of memory, and libFuzzer would not keep the input.
void _exit(int status)
{
    (void)status;
    abort();
}

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

// Makes the target's one file hold those bytes, and gives its path.
static inline const char *fuzz_file(const uint8_t *data, size_t size)
{
    static char *path;
    static int fd;
    if (!path) {
        const char *directory = getenv("TMPDIR");
        path = kp_format("%s/kperf-fuzz-XXXXXX", directory ? directory : "/tmp");
        fd = mkstemp(path);
    }
    REQUIRE(pwrite(fd, data, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    return path;
}

// Reads all of a text or NULL, so that the sanitizer sees one that is freed or has no end.
static inline void fuzz_read_text(const char *text)
{
    for (const volatile char *at = text; at && *at;)
        at++;
}

// Takes rows of a table while it may be packed, then unpacks it and works out every derived column.
static inline void fuzz_read_table(struct kp_table *table)
{
    const uint32_t ends[] = {(uint32_t)table->rows - 1, 0};
    KP_AUTO_TABLE struct kp_table *some = kp_table_gather(table, ends, table->rows ? 2 : 0);
    kp_table_unpack(some);
    kp_table_unpack(table);
    KP_VEC_EACH (field, &table->fields) {
        REQUIRE(field->column->count == table->rows);
        for (const char *const *name = kp_field_derived_names(field); *name; name++)
            kp_table_find(table, *name);
    }
}
