// Decodes HotSpot's compressed debug information. The bytes are not trusted.
#pragma once

#include "base/scan.h"

// From Java 20 no byte of a compressed number is zero.
uint32_t kp_java_least_byte(int version);

// A method at one place in compiled code: see ScopeDesc.
struct kp_java_scope {
    uint32_t caller; // the offset of the scope that it is inlined in, which is lower; or 0
    uint32_t method; // an index in the nmethod's metadata, from 1
    int64_t bytecode_index;
};

// False if there is no scope at that offset. `version` is Java's.
bool kp_java_scope_at(struct kp_bytes scopes, int version, uint32_t offset,
                      struct kp_java_scope *scope);

// The line of a bytecode by a method's table, as Method::line_number_from_bci gives it; or 0.
uint32_t kp_java_line_at(struct kp_bytes table, int version, uint32_t bytecode_index);
