// The code that a JIT has announced in a perf map or a jitdump, read as the file grows.
// Zeroed, it is empty.
#pragma once

#include "symbol/string_pool.h"

struct kp_jit_line {
    uint64_t start;
    const char *file;
    uint32_t line;
};

struct kp_jit_code {
    uint64_t start;
    uint64_t end;
    uint64_t reach; // the highest end of this and of all that start lower
    // It was loaded after the first, and no later than the second: 0 and UINT64_MAX if unknown.
    uint64_t earliest_ns;
    uint64_t loaded_ns;
    uint64_t order; // in the file; in a perf map, the offset of its line
    const char *name;
    uint64_t line_base; // where it started when its lines were written
    uint32_t first_line;
    uint32_t line_count;
    uint64_t eh_frame;      // where a jitdump has it
    uint32_t eh_frame_size; // 0 if it has none
};

struct kp_jit_log {
    KP_VEC(struct kp_jit_code) codes; // by start
    KP_VEC(struct kp_jit_line) lines;
    struct kp_string_pool strings;
    uint64_t read_to;
    uint64_t map_size;       // when it was read; beyond `read_to` lies a line without its end
    uint64_t revision;       // counts the changes
    int64_t clock_offset_ns; // taken off a dump's times; set it before reading
    bool is_timed;
    bool is_damaged;
    bool has_eh_frames;
    struct kp_jit_code announced; // lines and an .eh_frame that wait for their code
};

// These two take in the whole records that `fd` has gained.
void kp_jit_log_read_map(struct kp_jit_log *log, int fd);
void kp_jit_log_read_dump(struct kp_jit_log *log, int fd);

// The time of a jitdump's first record; 0 if it has none.
uint64_t kp_jit_dump_first_time(int fd);

// Makes the next read of a perf map start afresh.
void kp_jit_log_forget_map(struct kp_jit_log *log);

// Whether a perf map of that size may end where a full buffer did, and not where its writer chose.
static inline bool kp_jit_map_may_be_buffered(uint64_t size)
{
    return size % 1024 == 0;
}

// What was at `address` from `from_ns` to `to_ns`. NULL if nothing was, or if the log leaves more
// than one name possible.
const struct kp_jit_code *kp_jit_log_at(const struct kp_jit_log *log, uint64_t address,
                                        uint64_t from_ns, uint64_t to_ns);

// NULL if `code` has no line for `address`.
const struct kp_jit_line *kp_jit_log_line(const struct kp_jit_log *log,
                                          const struct kp_jit_code *code, uint64_t address);

void kp_jit_log_free(struct kp_jit_log *log);
