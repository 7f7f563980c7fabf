// What spans.bpf.c shares with the host.
#pragma once

enum {
    KP_SPAN_MAX_EVENTS = 8
};
