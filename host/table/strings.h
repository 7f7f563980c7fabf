// A counted pool of distinct byte strings, known by number. Id 0 is the empty string.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kp_strings;

// Arbitrary bytes, followed by a zero byte.
struct kp_string {
    const char *bytes;
    size_t size;
};

struct kp_strings *kp_strings_new(void);
struct kp_strings *kp_strings_retain(struct kp_strings *strings);
void kp_strings_release(struct kp_strings *strings); // takes NULL
size_t kp_strings_bytes(const struct kp_strings *strings);

// Ids are below this.
uint32_t kp_strings_count(const struct kp_strings *strings);

// `bytes` must not point into this pool.
uint32_t kp_strings_intern(struct kp_strings *strings, const char *bytes, size_t size);
uint32_t kp_strings_intern_text(struct kp_strings *strings, const char *text);

// False if the pool lacks it.
bool kp_strings_find(const struct kp_strings *strings, struct kp_string string, uint32_t *id);

// Valid until the next string is added.
struct kp_string kp_strings_get(const struct kp_strings *strings, uint32_t id);

// Orders by bytes, as memcmp does.
int kp_string_compare(struct kp_string a, struct kp_string b);
