// A program or library to put probes in: its functions and its USDT probes.
#pragma once

#include "base/error.h"
#include "symbol/elf/instructions.h"
#include "symbol/elf/symtab.h"

#include <sys/types.h>

struct kp_executable {
    int fd; // the very file, whatever becomes of its path
    struct kp_module *module;
    struct kp_binary *binary;
};

// Opens `path` in the root of process `pid`, or with 0 in our own. The caller frees the result.
// `link`, unless NULL, is the entry of /proc/PID to open in place of `path`, such as "exe".
struct kp_executable *kp_executable_open(const char *path, pid_t pid, const char *link,
                                         struct kp_error *err);
void kp_executable_free(struct kp_executable *executable);

typedef void kp_function_visitor(const struct kp_symbol *symbol, void *context);

// Visits the functions that have a name that matches a shell pattern: as the linker spells it,
// demangled, or demangled with its parameters. Each symbol's `demangled` is set.
void kp_executable_functions(struct kp_executable *executable, const char *pattern,
                             kp_function_visitor *visit, void *context);

// The code that an indirect function such as strlen picks on this machine, if the host has
// loaded the same library itself.
bool kp_executable_pick(const struct kp_executable *executable, const char *name, uint64_t *vaddr);

// Where the function around `vaddr` starts and ends by its unwind table, for one without a symbol.
bool kp_executable_extent(struct kp_executable *executable, uint64_t vaddr, uint64_t *start,
                          uint64_t *end);

// Whether the function at `vaddr` has anything on the stack there, if its unwind table says.
bool kp_executable_has_frame(struct kp_executable *executable, uint64_t vaddr, bool *has_frame);

// Whether `vaddr` is in the table of stubs that lead to other libraries.
bool kp_executable_is_stub(const struct kp_executable *executable, uint64_t vaddr);

bool kp_executable_decode(struct kp_executable *executable, uint64_t vaddr, size_t size,
                          kp_instructions *into, struct kp_error *err);

bool kp_executable_is_go(const struct kp_executable *executable);

// The strings last only for the visit.
struct kp_usdt {
    const char *provider;
    const char *name;
    const char *arguments; // in the assembler's syntax, such as "-4@%edi 8@-16(%rbp)"
    uint64_t vaddr;
    uint64_t semaphore_vaddr; // or 0
};

typedef void kp_usdt_visitor(const struct kp_usdt *usdt, void *context);

void kp_executable_usdts(const struct kp_executable *executable, kp_usdt_visitor *visit,
                         void *context);
