// libdw's handles on some DWARF in memory. libdw 0.188 adds to its tables of units and of
// abbreviations as it reads, without a lock, so each thread needs a view of its own.
#pragma once

#include "symbol/elf/image.h"

#include <elfutils/libdw.h>

// Zeroed, it is closed.
struct kp_dwarf_view {
    Dwarf *main;
    Dwarf *shared; // dwz's file; may be NULL
};

// The images must outlive it, and `shared` may be empty. False if `main` is unreadable.
bool kp_dwarf_view_open(struct kp_dwarf_view *view, const struct kp_image *main,
                        const struct kp_image *shared);
void kp_dwarf_view_close(struct kp_dwarf_view *view);

// The entry that an attribute, which may be NULL, refers to.
bool kp_dwarf_view_follow(const struct kp_dwarf_view *view, Dwarf_Attribute *reference,
                          Dwarf_Die *entry);

// An attribute of `entry`, or of the abstract instance or declaration that it completes; or NULL.
Dwarf_Attribute *kp_dwarf_view_attribute(const struct kp_dwarf_view *view, Dwarf_Die entry,
                                         unsigned name, Dwarf_Attribute *result);

// A function's linkage name, else its plain one, from the same places; or NULL.
const char *kp_dwarf_view_symbol(const struct kp_dwarf_view *view, Dwarf_Die entry);

// The value of an attribute, which may be NULL; 0 unless it is a number.
uint32_t kp_dwarf_number(Dwarf_Attribute *attribute);
