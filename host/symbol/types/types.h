// A program's or a kernel's types, in one model for DWARF and BTF. A reader describes each type
// when it is first asked for, and the description lasts as long as the kp_types. Types refer to
// each other by id, so a damaged file may hold cycles: every walk is bounded.
// For the loop thread only.
#pragma once

#include "symbol/string_pool.h"

// Its meaning is the reader's own. 0 is void, as is any id that the reader does not know.
typedef uint64_t kp_type_id;

#define KP_MAX_TYPE_DEPTH 32

enum kp_ctype_kind {
    KP_CTYPE_OTHER, // void among them
    KP_CTYPE_INTEGER,
    KP_CTYPE_FLOAT,
    KP_CTYPE_ENUM,
    KP_CTYPE_POINTER, // or a C++ reference
    KP_CTYPE_ARRAY,
    KP_CTYPE_STRUCT, // or a class, or a Rust enum, whose variants are members that overlap
    KP_CTYPE_UNION,
    KP_CTYPE_FORWARD, // a struct or union that is only declared
    KP_CTYPE_TYPEDEF,
    KP_CTYPE_QUALIFIER,
    KP_CTYPE_FUNCTION, // BTF's: its target is a prototype
    KP_CTYPE_PROTOTYPE,
    KP_CTYPE_KINDS,
};

// A member of a struct or union, a parameter of a prototype, or a constant of an enum.
struct kp_member {
    const char *name; // empty for an anonymous member and for a base class
    kp_type_id type;
    uint64_t bit_offset;
    uint32_t bits; // 0 unless it is a bit field
    int64_t value; // of a constant
};

struct kp_ctype {
    enum kp_ctype_kind kind;
    const char *name;    // with its namespaces, and without a keyword; may be empty
    const char *keyword; // such as "struct" or "class"; NULL if it takes none
    const char *module;  // the kernel module that defines it, or NULL
    uint64_t size;       // 0 if it has none
    kp_type_id target;   // what it refers to, holds or returns
    uint64_t count;      // of an array's items; 0 if it is flexible
    bool is_signed, is_boolean;
    KP_VEC(struct kp_member) members;
    const char *spelling; // NULL until kp_types_spell
};

struct kp_types;

// Returns whether to go on.
typedef bool kp_type_visitor(kp_type_id id, const char *name, void *context);

struct kp_types_reader {
    // Fills in a void `type`. It may leave out the size of an array, a typedef or a qualifier.
    void (*describe)(struct kp_types *types, kp_type_id id, struct kp_ctype *type);
    // Visits the named types of a kind whose names start with `prefix`.
    void (*each)(struct kp_types *types, enum kp_ctype_kind kind, const char *prefix,
                 kp_type_visitor *visit, void *context);
    // The type of that name, or 0. `*is_unique` is whether no unlike type shares the name.
    kp_type_id (*find)(struct kp_types *types, enum kp_ctype_kind kind, const char *name,
                       bool *is_unique);
};

// The first member of a reader's own struct. Zero it, and set `reader`.
struct kp_types {
    const struct kp_types_reader *reader;
    struct kp_map described;
    struct kp_string_pool strings;
    unsigned depth;
};

void kp_types_clear(struct kp_types *types);

// Never NULL.
const struct kp_ctype *kp_types_get(struct kp_types *types, kp_type_id id);

// Looks through typedefs and qualifiers, and from a declaration to its one definition. It stops at
// the typedef that is an anonymous struct's only name.
kp_type_id kp_types_canonical(struct kp_types *types, kp_type_id id);
// Looks through that one too.
const struct kp_ctype *kp_types_bare(struct kp_types *types, kp_type_id id);

// As C writes it, less qualifiers: "struct order *", "char[16]".
const char *kp_types_spell(struct kp_types *types, kp_type_id id);

// Whether two types are one, though different units of compilation may describe them.
bool kp_types_equal(struct kp_types *types, kp_type_id a, kp_type_id b);

static inline bool kp_ctype_is_record(const struct kp_ctype *type)
{
    return type->kind == KP_CTYPE_STRUCT || type->kind == KP_CTYPE_UNION;
}
