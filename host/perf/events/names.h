// Lists of names, and finding what a user meant among them.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <stdbool.h>

// Owns its items. Zeroed, it is empty.
struct kp_names {
    KP_VEC(char *) list;
};

void kp_names_add(struct kp_names *names, const char *format, ...) KP_PRINTF(2);

// Adds the entries of a directory in natural order, less hidden ones. On failure errno says why.
bool kp_names_add_directory(struct kp_names *names, int base_fd, const char *path);

// The item that equals `name`, or else one that does in another letter case; or NULL.
const char *kp_names_find(const struct kp_names *names, const char *name);

// Gives `err` this remedy, after the one of `names` that `name` nearly is, if any. Returns false.
bool kp_names_advise(const struct kp_names *names, const char *name, const char *remedy,
                     struct kp_error *err);

void kp_names_free(struct kp_names *names);

#define KP_AUTO_NAMES KP_CLEANUP(kp_names_free)
