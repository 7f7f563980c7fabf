// Finds the type of what each instruction of a function reads or writes.
//
// DWARF says which registers hold which variables, but many accesses go through a register that
// holds none: the `p->next` of `p->next->key`, a copy, an item's address. So a forward data-flow
// analysis carries the types through loads, moves, sums and calls, and keeps at each join only what
// holds on all paths. It starts from DWARF's locations and the unwind table at every instruction.
#pragma once

#include "symbol/access/code.h"

// The object that an instruction touches.
struct kp_operand {
    enum kp_content_kind base; // of its address
    kp_type_id type;           // 0 if unknown
    struct kp_reach reach;
    const char *variable; // the object's name, if it is a variable
    bool is_alias;        // that variable may only share its value
    bool is_call;         // it also pushes a return address
};

struct kp_flow_visitor {
    void (*access)(uint64_t vaddr, const struct kp_operand *operand, void *context);
    // The call that returns to `vaddr` gives what the function takes for a pointer to that struct.
    void (*result)(uint64_t vaddr, kp_type_id type, void *context);
    void *context;
};

void kp_flow_analyse(const struct kp_function_code *code, const struct kp_flow_visitor *visitor);
