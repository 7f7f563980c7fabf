// The unwinding rules that the host teaches the kernel: the one value of an array map, which the
// host maps. They go by file and offset, so all processes and sources share them.
#pragma once

#include <linux/types.h>

enum kp_rule_flags {
    KP_RULE_KNOWN = 1,
    KP_RULE_OUTERMOST = 2,     // there is no caller
    KP_RULE_CFA_FROM_FP = 4,   // else from the stack pointer
    KP_RULE_CFA_STORED = 8,    // the CFA is what is stored at that address
    KP_RULE_SAVES_RETURN = 16, // else the return address is still in the link register
    KP_RULE_SAVES_FP = 32,
    // The kernel's signal frame: the offsets below are from the stack pointer and not from the CFA,
    // and the caller was interrupted.
    KP_RULE_SIGNAL = 64,
    KP_RULE_SWITCHES_STACK = 128, // the caller is Go code on another stack
    KP_RULE_GO = 256,             // this is Go code, so the stack may be a goroutine's
};

// How to get from a frame to its caller's: as much of a row of CFI as needs only the stack pointer,
// the frame pointer and the link register.
struct kp_rule {
    __s32 cfa_offset;
    __s32 return_offset;
    __s32 fp_offset;
    __s16 cfa_addend; // added to a CFA that is stored
    __u16 flags;
};

enum {
    KP_LINE_BYTES = 64,
    KP_LINE_ROWS = 24,
    KP_LINES = 1 << 17,
    KP_LINE_PROBES = 4, // a line is in one of so many slots from its first
    KP_RULES = 1 << 13,
};

// The rules for KP_LINE_BYTES of code, in one cache line. A return address goes by the byte before.
struct kp_rule_line {
    __u64 key;                 // 0 while it is free, or being written
    __u64 starts;              // a bit for each byte at which a row starts; the first is always set
    __u16 rules[KP_LINE_ROWS]; // of the rows in turn. Rule 0 is not known
};

struct kp_rule_table {
    struct kp_rule_line lines[KP_LINES];
    struct kp_rule rules[KP_RULES]; // only ever added to
    __u64 edition;                  // counts the times that an address has had its rule replaced
};

// What the host allows the takers, in a map of its own: the rules' comes only with the walker.
struct kp_dump_budget {
    __s64 deep_bytes; // how much more programs may spend on dumps of more than the usual size
    __s64 hurries;    // how many more times they may have the host decode a stack without delay
    __u64 hurried_ns;
    __u64 dumped_bytes; // by takers without the walker; each dump counts as 4 KiB more
};

// From then on the walker is worth its loading: after 50 small dumps, or one that is too small.
#define KP_WALKER_PAYS_BYTES (320 << 10)

static inline __attribute__((always_inline)) __u64 kp_mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

// `file` is the walker's key for the file: see mappings.h.
static inline __attribute__((always_inline)) __u64 kp_line_key(__u64 file, __u64 offset)
{
    return kp_mix(file, offset / KP_LINE_BYTES) | 1;
}

static inline __attribute__((always_inline)) __u32 kp_line_slot(__u64 key, __u32 probe)
{
    return ((key >> 40) + probe) % KP_LINES;
}
