// SPDX-License-Identifier: GPL-2.0
// Makes an SPE record of an interrupted instruction, in the layout of a Neoverse N1. The PC, level,
// thread, time, kind of operation and data address are real. The rest is invented, by rules that
// tests can check: see invent_memory_events.
#include "record.h"

#include <asm/arch_timer.h>
#include <linux/hash.h>
#include <linux/moduleparam.h>
#include <linux/uaccess.h>
#include <linux/version.h>

#define RETIRED BIT(1)
#define L1D_ACCESS BIT(2)
#define L1D_MISS BIT(3)
#define TLB_ACCESS BIT(4)
#define TLB_MISS BIT(5)
#define MISPREDICTED BIT(7)
#define LLC_ACCESS BIT(8)
#define LLC_MISS BIT(9)

#define SOURCE_L1 0x0
#define SOURCE_PEER 0x9
#define SOURCE_DRAM 0xe

#define NON_SECURE BIT_ULL(63)
#define ADDRESS_MASK GENMASK_ULL(55, 0)
#define WRITERS_BITS 10

// In the order of LIES in tests/support/spe.lua.
enum lie {
    TRUTH,
    WRONG_PC,
    WRONG_ADDRESS,
    WRONG_KIND,
    WRONG_THREAD,
    WRONG_TIME,
    WRONG_LATENCY,
    WRONG_EVENTS,
    WRONG_SOURCE,
};

static unsigned int lie;
module_param(lie, uint, 0644);
MODULE_PARM_DESC(lie, "falsify one field of every record");

enum operation_class {
    OTHER,
    MEMORY,
    BRANCH,
};

struct operation {
    enum operation_class class;
    u8 type;     // the payload of its operation packet
    u64 address; // of its data, or its target
    u16 events;
    u16 latency;
    u8 source;
};

static u32 bits(u32 instruction, int high, int low)
{
    return (instruction & GENMASK(high, low)) >> low;
}

static s64 signed_bits(u32 instruction, int high, int low)
{
    return sign_extend64(bits(instruction, high, low), high - low);
}

static u64 index_of(u32 instruction, struct pt_regs *regs, int scale)
{
    u64 index = pt_regs_read_reg(regs, bits(instruction, 20, 16));
    if (!bits(instruction, 13, 13))
        index = bits(instruction, 15, 15) ? (u64)(s32)index : (u32)index;
    return bits(instruction, 12, 12) ? index << scale : index;
}

static bool decode_memory(u32 instruction, struct pt_regs *regs, struct operation *operation)
{
    u32 base = bits(instruction, 9, 5), size = bits(instruction, 31, 30);
    bool simd = bits(instruction, 26, 26), loads = bits(instruction, 22, 22);
    u64 offset = 0;
    u8 type = simd ? 0x04 : 0x00;

    if (bits(instruction, 29, 24) == 0x08) { // exclusive, or ordered
        type = bits(instruction, 23, 23) ? 0x12 : 0x0a;
    } else if (bits(instruction, 29, 27) == 5 && !bits(instruction, 25, 25)) { // a pair
        if (bits(instruction, 24, 23) != 1)
            offset = signed_bits(instruction, 21, 15) * (4 << (simd ? size : size / 2));
    } else if (bits(instruction, 29, 27) == 7 && !bits(instruction, 25, 25)) {
        int scale = simd && bits(instruction, 23, 23) ? 4 : size;
        loads |= !simd && bits(instruction, 23, 23);
        if (bits(instruction, 24, 24)) {
            offset = (u64)bits(instruction, 21, 10) << scale;
        } else if (!bits(instruction, 21, 21)) {
            offset = bits(instruction, 11, 10) == 1 ? 0 : signed_bits(instruction, 20, 12);
        } else if (bits(instruction, 11, 10) == 2) {
            offset = index_of(instruction, regs, scale);
        } else { // atomic
            type = 0x06;
            loads = true;
        }
    } else {
        return false;
    }
    operation->class = MEMORY;
    operation->type = type | !loads;
    operation->address = (base == 31 ? regs->sp : regs->regs[base]) + offset;
    return true;
}

// A conditional branch is always said to be taken.
static bool decode_branch(u32 instruction, struct pt_regs *regs, struct operation *operation)
{
    const u8 conditional = 1, indirect = 2;
    u8 type = conditional;
    u64 target;

    if (bits(instruction, 30, 26) == 0x05) {
        type = 0;
        target = regs->pc + 4 * signed_bits(instruction, 25, 0);
    } else if (bits(instruction, 31, 24) == 0x54 || bits(instruction, 30, 25) == 0x1a) {
        target = regs->pc + 4 * signed_bits(instruction, 23, 5);
    } else if (bits(instruction, 30, 25) == 0x1b) {
        target = regs->pc + 4 * signed_bits(instruction, 18, 5);
    } else if (bits(instruction, 31, 25) == 0x6b) {
        type = indirect;
        target = pt_regs_read_reg(regs, bits(instruction, 9, 5));
    } else {
        return false;
    }
    operation->class = BRANCH;
    operation->type = type;
    operation->address = target;
    return true;
}

// A load comes from a peer, in 90 cycles, if the last sampled store to its line was another
// thread's. Else it comes from DRAM, in 200, if the line is one of every eight, and from L1, in 4,
// if not. The first line of each page also misses the TLB. A store says nothing of caches.
static void invent_memory_events(struct operation *operation)
{
    static struct writer {
        u64 line;
        pid_t tid;
    } writers[1 << WRITERS_BITS];
    u64 line = operation->address / 64;
    struct writer *writer = &writers[hash_64(line, WRITERS_BITS)];

    operation->events |= TLB_ACCESS | (line % 64 == 0 ? TLB_MISS : 0);
    if (operation->type & 1) {
        *writer = (struct writer){line, current->pid};
        return;
    }
    operation->events |= L1D_ACCESS;
    operation->source = SOURCE_L1;
    if (writer->line == line && writer->tid != current->pid) {
        operation->events |= L1D_MISS | LLC_ACCESS;
        operation->source = SOURCE_PEER;
        operation->latency = 90;
    } else if (line % 8 == 0) {
        operation->events |= L1D_MISS | LLC_ACCESS | LLC_MISS;
        operation->source = SOURCE_DRAM;
        operation->latency = 200;
    }
}

static struct operation operation_at(struct pt_regs *regs)
{
    static unsigned int branches;
    struct operation operation = {.class = OTHER, .events = RETIRED, .latency = 4};
    u32 instruction = 0;

    if (user_mode(regs))
        copy_from_user_nofault(&instruction, (const void __user *)regs->pc, sizeof(instruction));
    else
        copy_from_kernel_nofault(&instruction, (const void *)regs->pc, sizeof(instruction));
    if (decode_memory(instruction, regs, &operation))
        invent_memory_events(&operation);
    else if (decode_branch(instruction, regs, &operation) && ++branches % 8 == 0)
        operation.events |= MISPREDICTED;
    return operation;
}

static void falsify(struct operation *operation)
{
    if (lie == WRONG_ADDRESS)
        operation->address += 8;
    else if (lie == WRONG_KIND)
        operation->type ^= 1;
    else if (lie == WRONG_LATENCY)
        operation->latency = 4;
    else if (lie == WRONG_EVENTS)
        operation->events &= ~L1D_MISS;
    else if (lie == WRONG_SOURCE)
        operation->source = SOURCE_L1;
}

static bool passes_filters(const struct perf_event_attr *attr, const struct operation *operation)
{
    u64 kinds = attr->config & (BRANCH_FILTER | LOAD_FILTER | STORE_FILTER);
    u64 kind = operation->class == BRANCH  ? BRANCH_FILTER
               : operation->class == OTHER ? 0
               : operation->type & 1       ? STORE_FILTER
                                           : LOAD_FILTER;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
    if (operation->events & attr->config3)
        return false;
#endif
    return (!kinds || kinds & kind) && (operation->events & attr->config1) == attr->config1 &&
           operation->latency >= attr->config2;
}

static void put(u8 *at, u8 header, u64 payload)
{
    *at = header;
    memcpy(at + 1, &payload, 1 << (header >> 4 & 3));
}

bool stand_in_sample(const struct perf_event_attr *attr, struct pt_regs *regs, bool with_context,
                     u8 record[RECORD_BYTES])
{
    u64 level = NON_SECURE | (user_mode(regs) ? 0 : BIT_ULL(61));
    struct operation operation;

    if (user_mode(regs) ? attr->exclude_user : attr->exclude_kernel)
        return false;
    operation = operation_at(regs);
    falsify(&operation);
    if (!passes_filters(attr, &operation))
        return false;

    memset(record, 0, RECORD_BYTES);
    put(record, 0xb0, ((regs->pc + (lie == WRONG_PC ? 4 : 0)) & ADDRESS_MASK) | level);
    if (with_context)
        put(record + 14, 0x64, lie == WRONG_THREAD ? 1 : current->pid);
    put(record + 19, 0x48 | operation.class, operation.type);
    put(record + 21, 0x52, operation.events);
    put(record + 24, 0x99, 2);
    put(record + 27, 0x98, operation.latency);
    if (operation.class == BRANCH)
        put(record + 30, 0xb1, (operation.address & ADDRESS_MASK) | level);
    if (operation.class == MEMORY) {
        put(record + 30, 0xb2, operation.address & ADDRESS_MASK);
        put(record + 39, 0x9a, 1);
        if (attr->config & PA_ENABLE)
            put(record + 42, 0xb3, (u32)operation.address | NON_SECURE);
        if (!(operation.type & 1))
            put(record + 51, 0x43, operation.source);
    }
    if (attr->config & TS_ENABLE)
        put(record + 55, 0x71, read_sysreg(cntvct_el0) / (lie == WRONG_TIME ? 2 : 1));
    else
        record[RECORD_BYTES - 1] = 0x01;
    return true;
}
