// Gives the instructions of one program of a built-in object, with the functions that it calls and
// with descriptors for its maps, ready for kp_program_load. That is for objects that touch no
// kernel type: it spares libbpf's trials of the kernel, and leaves the program's type open.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"
#include "bpf/program.h"

// A map of the object that is one which exists, or a section of constants and its content.
struct kp_link_map {
    const char *name;
    int fd; // borrowed
    const void *constants;
};

// Zeroed, it is empty.
struct kp_linked {
    struct kp_buffer code;
    KP_VEC(int) made; // the other maps that it uses. Once loaded, the program keeps them alive
};

// Appends to `linked`, which is to be freed after a failure too. A NULL name ends `maps`.
bool kp_bpf_link(struct kp_linked *linked, const char *object, const char *program,
                 const struct kp_link_map *maps, struct kp_error *err);

// Loads it as a program of that kind. Gives a descriptor for the caller to close, or -1.
int kp_linked_load(const struct kp_linked *linked, struct kp_program kind, struct kp_error *err);

void kp_linked_free(struct kp_linked *linked);
