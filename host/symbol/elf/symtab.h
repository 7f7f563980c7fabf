// The functions and variables of one module, by address. Zeroed, it is empty.
// Add from every table at hand, seal, then look up.
#pragma once

#include "base/scan.h"
#include "symbol/elf/binary.h"
#include "symbol/spans.h"
#include "symbol/string_pool.h"

struct kp_symbol {
    uint64_t start;
    const char *name;
    const char *demangled; // NULL until asked for
    uint32_t size;
    uint8_t binding; // an STB_ value
    bool is_data : 1;
    bool is_indirect : 1; // `start` is that of the function that picks its code
    bool is_old_version : 1;
    bool is_plt : 1; // `name` is then that of the function that it leads to
};

struct kp_symtab {
    KP_VEC(struct kp_symbol) symbols;
    struct kp_spans code;
    struct kp_spans data;
    struct kp_map by_name[2]; // as written and demangled; each filled when first needed
    struct kp_string_pool strings;
    struct kp_bytes dynamic_names; // the strings of ".dynsym", once that is added
};

// Whether there is such a section as follows, with a table of strings that lies within the file.
bool kp_symtab_has_table(const struct kp_binary *binary, const char *section_name);

// Adds the section ".symtab" or ".dynsym". False if there is none, or it is damaged.
bool kp_symtab_add_table(struct kp_symtab *symtab, const struct kp_binary *binary,
                         const char *section_name);

// Adds the dynamic symbols as the loader finds them, which needs no section headers.
void kp_symtab_add_dynamic(struct kp_symtab *symtab, const struct kp_binary *binary);

// Adds a symbol for each stub of the procedure linkage table, whose names ".dynsym" has brought.
void kp_symtab_add_plt(struct kp_symtab *symtab, const struct kp_binary *binary);

// Gives the code that a function only jumps to that function's name. For the vDSO, whose entry
// points do so and whose other functions have no symbols.
void kp_symtab_add_jump_targets(struct kp_symtab *symtab, const struct kp_binary *vdso);

// `loaded` is the file that was mapped. Its unwind table says where unnamed functions begin.
void kp_symtab_seal(struct kp_symtab *symtab, const struct kp_binary *loaded);

// Sets and gives the `demangled` of one of its symbols.
const char *kp_symtab_demangle(struct kp_symtab *symtab, struct kp_symbol *symbol);

// Demangles on all cores the functions at `vaddrs`, which ascend.
void kp_symtab_prepare(struct kp_symtab *symtab, const uint64_t *vaddrs, size_t count);

// NULL if no symbol holds `vaddr`. The result's `demangled` is set.
const struct kp_symbol *kp_symtab_at(struct kp_symtab *symtab, uint64_t vaddr, bool is_data);

// The symbol with that name, mangled or not; of several, a global one of the default version.
const struct kp_symbol *kp_symtab_find(struct kp_symtab *symtab, const char *name);

void kp_symtab_free(struct kp_symtab *symtab);
