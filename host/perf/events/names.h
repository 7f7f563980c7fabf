// Lists of names, and finding what a user meant among them.
#pragma once

#include "base/vec.h"

#include <stdbool.h>

// Owns its items. Zeroed, it is empty.
struct kp_names {
    KP_VEC(char *) list;
};

void kp_names_add(struct kp_names *names, const char *format, ...) KP_PRINTF(2);

// Adds the entries of a folder in natural order, less hidden ones. On failure errno says why.
bool kp_names_add_folder(struct kp_names *names, int base_fd, const char *path);

// The item that equals `name`, or else one that does in another letter case; or NULL.
const char *kp_names_find(const struct kp_names *names, const char *name);

// The item most like `name`; NULL only if there are none.
const char *kp_names_nearest(const struct kp_names *names, const char *name);

void kp_names_free(struct kp_names *names);

#define KP_AUTO_NAMES KP_CLEANUP(kp_names_free)
