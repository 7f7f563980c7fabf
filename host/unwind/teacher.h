// Gives the kernel's walker (bpf/walker.h) rules for the code that the unwinder meets in a dump, so
// that the next stack through that code needs no dump. For the loop thread only.
//
// Only what holds for an address whatever the stack is taught: the rules that a cursor has, from
// CFI or symbol/cfi/derived.h, and a caller's frame pointer. So whatever these learn reaches the
// kernel. Anything else, and a rule that struct kp_rule cannot express, keeps costing a dump and so
// keeps getting the unwinder's own answer.
#pragma once

#include "base/map.h"

struct kp_cursor;
struct kp_dump_budget;
struct kp_module;
struct kp_rule_table;

// Zero it, and set `budget`.
struct kp_teacher {
    struct kp_dump_budget *budget; // mapped from the kernel
    struct kp_rule_table *table;   // likewise; nothing is taught while it is NULL
    struct kp_map numbers;         // of the rules in it, by their hashes
    uint64_t lessons;              // how often it has added to the table
    size_t lines;                  // of the table that whole lessons have filled
    bool knows_signals;            // that has a rule for a signal frame
};

void kp_teacher_free(struct kp_teacher *teacher);

// Notes the key under which the walker knows the file of `module`. Until then none of that file's
// rules can be taught. The kernel tells it, since stat(2) may not show the inode that it maps.
void kp_teacher_identify(struct kp_teacher *teacher, struct kp_module *module, uint64_t file);

// Teaches the cursor's rules, with those of the code around it.
void kp_teach_rules(struct kp_teacher *teacher, const struct kp_cursor *cursor);

// Teaches that the cursor's frame, which has no rules, is left by its frame pointer.
void kp_teach_frame_pointer(struct kp_teacher *teacher, const struct kp_cursor *cursor);

// Lets the walker send some dumps of more than the usual size, so that a deep stack is whole even
// before its rules are known. They are too dear to send for ever of code that has none.
void kp_teacher_allow_deep_dumps(struct kp_teacher *teacher);

// Has the next few stacks decoded within milliseconds, because there is more to be learnt from
// them.
void kp_teacher_hurry(struct kp_teacher *teacher);
