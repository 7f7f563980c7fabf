// Asks the kernel for the name of one address, through a BPF program that formats it with "%pS".
// That takes microseconds, where having the kernel write /proc/kallsyms takes a tenth of a second.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kp_kernel_query;

// NULL without the privilege to load a tracing program, or before Linux 5.13. The caller owns it.
struct kp_kernel_query *kp_kernel_query_open(void);
// Takes NULL too.
void kp_kernel_query_close(struct kp_kernel_query *query);

// Its strings are valid until the next query.
struct kp_kernel_symbol {
    const char *name;
    const char *owner; // such as "[ext4]" or "[bpf]"; NULL in the core kernel
    uint64_t start;
    uint64_t size;
};

// Whether the kernel says that no symbol holds `address`, as where a program has been unloaded.
bool kp_kernel_query_is_vacant(struct kp_kernel_query *query, uint64_t address);

// False if no symbol holds `address`, or if only the list can say whose it is.
bool kp_kernel_query_symbol(struct kp_kernel_query *query, uint64_t address,
                            struct kp_kernel_symbol *symbol);
