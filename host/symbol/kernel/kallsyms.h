// Lists in the form of /proc/kallsyms.
#pragma once

#include "symbol/module.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define KP_OWN_KALLSYMS "/proc/kallsyms"

struct kp_kallsyms_line {
    char text[1024];
    uint64_t address;
    char type;
    char *name;
    const char *owner; // "[ext4]"; NULL in the core
};

// False at the end, and for a NULL list.
bool kp_kallsyms_read(FILE *list, struct kp_kallsyms_line *line);

// The address of a symbol near the start of the core, such as "_text"; 0 if it is absent or hidden.
uint64_t kp_kallsyms_start(const char *path, const char *name);

// Whether a mark such as "_etext" or "_end" is at that address.
bool kp_kallsyms_ends_at(const char *path, uint64_t address);

// In hexadecimal; empty if it has none.
const char *kp_running_kernel_build_id(void);

// Adds the functions of such a list to a module of symbol/listing.h.
void kp_listing_add_kallsyms(struct kp_module *module, const char *text, size_t size);

static inline bool kp_kallsyms_is_code(char type)
{
    return type == 't' || type == 'T' || type == 'w' || type == 'W';
}
