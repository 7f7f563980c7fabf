// The columns that a script adds to spans. Its compiled functions run just before ours, at the same
// points, and each leaves a record in the thread's storage: see trace/span_fields.lua.
#pragma once

#include "open_spans.h"

// Of the records' values; 0 without that function.
const volatile __u32 fields_bytes;
const volatile __u32 results_bytes;

// The host gives each of the next three maps its true size.
struct record {
    __u64 is_set;
};

struct record_slot {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct record);
} fields_slot SEC(".maps"), results_slot SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 131072);
    __uint(key_size, sizeof(struct place));
    __uint(value_size, sizeof(struct record));
} open_fields SEC(".maps");

struct wide_row {
    __u64 words[KP_SPAN_MAX_ROW_BYTES / sizeof(__u64)];
};

// By thread, since a uprobe's program can be preempted.
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct wide_row);
} wide_rows SEC(".maps");

// For a span that has just begun.
static __always_inline void keep_fields(const struct place *place)
{
    if (!fields_bytes)
        return;
    struct record *fields = bpf_task_storage_get(&fields_slot, bpf_get_current_task_btf(), 0, 0);
    if (!fields || !fields->is_set || bpf_map_update_elem(&open_fields, place, fields, BPF_ANY))
        bpf_map_delete_elem(&open_fields, place);
    if (fields)
        fields->is_set = 0;
}

static __always_inline void forget_span(const struct place *place)
{
    bpf_map_delete_elem(&spans, place);
    if (fields_bytes)
        bpf_map_delete_elem(&open_fields, place);
}

// Sends a row, and after it the span's fields and results.
static __always_inline void send_span(const struct kp_tracer *tracer, struct kp_row *row,
                                      __u32 size, const struct place *place, bool has_returned)
{
    struct task_struct *task = bpf_get_current_task_btf();
    char *wide = fields_bytes || results_bytes ? kp_thread_storage(&wide_rows, task) : 0;
    row->missing |= 1U << KP_SPAN_FIELDS_BIT | 1U << KP_SPAN_RESULTS_BIT;
    if (!wide) {
        kp_tracer_send(tracer, row, size);
        return;
    }
    struct record *fields = fields_bytes ? bpf_map_lookup_elem(&open_fields, place) : 0;
    if (fields && bpf_probe_read_kernel(wide + size, fields_bytes, fields + 1) == 0)
        row->missing &= ~(1U << KP_SPAN_FIELDS_BIT);
    struct record *results =
        results_bytes && has_returned ? bpf_task_storage_get(&results_slot, task, 0, 0) : 0;
    if (results && results->is_set) {
        results->is_set = 0;
        if (bpf_probe_read_kernel(wide + size + fields_bytes, results_bytes, results + 1) == 0)
            row->missing &= ~(1U << KP_SPAN_RESULTS_BIT);
    }
    bpf_probe_read_kernel(wide, size, row);
    kp_tracer_send(tracer, wide, size + fields_bytes + results_bytes);
}
