// The lines that sharing.c found, and their form as tables.
#pragma once

#include "table/table.h"

struct kp_line_sums {
    int64_t loads, stores, transfers, cycles;
};

// The accesses of one thread to one offset by one instruction.
struct kp_line_use {
    uint32_t row; // the first
    uint32_t offset;
    struct kp_line_sums sums;
};

struct kp_shared_line {
    struct kp_line_sums sums;
    uint64_t address;
    uint32_t first_use, use_count;
    uint32_t threads, writers, readers, processes;
    int64_t pid;
    const char *sharing; // "true", "false" or NULL
    const char *verdict;
    double false_percent; // with `sharing`
};

struct kp_shared_lines {
    KP_VEC(struct kp_shared_line) lines; // by rank
    KP_VEC(struct kp_line_use) uses;
    bool knows_sources;
};

// These give the new tables that struct kp_sharing describes.
struct kp_table *kp_shared_uses_table(const struct kp_shared_lines *found, struct kp_table *rows);
struct kp_table *kp_shared_lines_table(const struct kp_shared_lines *found, struct kp_table *uses);
