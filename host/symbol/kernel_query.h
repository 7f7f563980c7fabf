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

// The symbol of the core kernel that holds `address`, valid until the next call; and its start.
// NULL if there is none, or it is a module's, or it may be BPF's.
const char *kp_kernel_query_symbol(struct kp_kernel_query *query, uint64_t address,
                                   uint64_t *start);
