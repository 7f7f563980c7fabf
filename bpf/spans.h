// What spans.bpf.c shares with the host.
#pragma once

enum {
    KP_SPAN_MAX_EVENTS = 8,
    KP_SPAN_OWN_BYTES = 72,       // of a row, between its head and the script's columns
    KP_SPAN_MAX_ROW_BYTES = 7680, // a thread's storage is under 8 KiB
    // In a row's `missing`.
    KP_SPAN_FIELDS_BIT = 29,
    KP_SPAN_RESULTS_BIT = 30,
};
