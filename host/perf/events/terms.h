// What follows an event's name: the terms between slashes, and the modifiers.
#pragma once

#include "perf/events/encoding.h"

// Applies a list such as "event=0x3c,edge,period=1000" to one of the event's encodings.
bool kp_terms_apply(struct kp_event *event, struct kp_encoding *encoding, const char *terms,
                    struct kp_error *err);

// Whether `text` is one or more modifiers and nothing else.
bool kp_modifiers_valid(const char *text);

// Applies letters such as "upp" to all of the event's encodings.
bool kp_modifiers_apply(struct kp_event *event, const char *letters, struct kp_error *err);

// Reads all of `text` as a decimal or 0x number.
bool kp_term_number(const char *text, uint64_t *value);

// Reads all of `text` as a raw code: "r11" or "r0x11".
bool kp_term_raw_code(const char *text, uint64_t *code);

// Cuts the white space from both ends, in place.
char *kp_term_trim(char *text);
