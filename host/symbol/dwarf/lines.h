// One unit's table of lines, DWARF 2 to 5. Zeroed, it is empty.
//
// libdw's own merges all sequences by address, so that those of functions which the linker dropped
// show through in the code at the start of a file. Its rows are also four times the size.
#pragma once

#include "symbol/elf/image.h"
#include "symbol/spans.h"
#include "symbol/string_pool.h"

struct kp_line_row {
    uint64_t start;
    union {
        uint32_t file;
        uint32_t discriminator; // in a table that keeps those
    };
    uint32_t line;
};

struct kp_line_file {
    const char *name;
    uint64_t directory;
    const char *path;   // NULL until asked for
    const uint8_t *md5; // of its content, or NULL
};

struct kp_lines {
    bool keeps_discriminators; // in place of files, which keeps the usual table small; set it first
    const char *unit_directory;
    KP_VEC(const char *) directories;
    KP_VEC(struct kp_line_file) files;
    KP_VEC(struct kp_line_row) rows;
    KP_VEC(uint32_t) sequence_ends; // in `rows`
    struct kp_spans sequences;
};

// Reads the table at `offset` of .debug_line, as far as it is sound, but for code that lies below
// `code_start`. It points into `image` and at `unit_directory`, which may be NULL.
void kp_lines_read(struct kp_lines *lines, const struct kp_image *image, uint64_t offset,
                   const char *unit_directory, uint64_t code_start);

// NULL if no sequence holds `vaddr`.
const struct kp_line_row *kp_lines_at(const struct kp_lines *lines, uint64_t vaddr);

// The whole path of a file by its number, kept in `strings`; NULL if there is no such file.
const char *kp_lines_path(struct kp_lines *lines, uint64_t file, struct kp_string_pool *strings);

void kp_lines_free(struct kp_lines *lines);
