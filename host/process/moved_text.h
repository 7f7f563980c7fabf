// Finds code that a program has copied onto anonymous pages at its own address, as loaders do to
// get huge pages. The file's segment still names it.
//
// The kernel reports no munmap, so anonymous code where a library was may as well be a JIT's. What
// tells them apart is that the rest of the library is still there: in /proc/PID/maps, the next
// mapping of a file is not at that file's start.
#pragma once

#include "process/space.h"
#include "symbol/loader/modules.h"
#include "symbol/loader/opener.h"

// One pass over a process's mappings. Set the first four members, and zero the rest.
struct kp_moved_text_scan {
    struct kp_opener *opener;
    struct kp_modules *modules;
    // Gets each piece that is found, whose module is borrowed.
    void (*found)(struct kp_mapping piece, void *context);
    void *context;
    // All anonymous code since the last file lies between these; `end` is 0 if there is none.
    uint64_t start, end;
};

// Give it every mapping, in order of address. A kp_maps_visitor, whose context is the scan.
void kp_moved_text_visit(const struct kp_mapped *mapped, void *context);

// The part of the range that lies in the code segment of `module`, of which `part` is a mapping as
// kp_module_code_segment takes it. False if none does. The piece borrows the module.
bool kp_moved_text_piece(struct kp_module *module, const struct kp_mapped *part, uint64_t start,
                         uint64_t end, struct kp_mapping *piece);

// Whether a mapping may be such a copy. libhugetlbfs puts it in a file that it deletes.
bool kp_moved_text_may_be(const struct kp_mapped *mapped);
