#include "symbol/kernel/query.h"

#include "base/memory.h"
#include "base/sysfs.h"

#include <fnmatch.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// Room for the longest name, with its offset, size and module.
#define ANSWER_BYTES 640

static const char FORMAT[8] = "%pS";

struct kp_kernel_query {
    int program;
    int answers; // a map with one string
    char answer[ANSWER_BYTES];
};

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
    return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

// An initialiser would leave the rest of the union unset, and the kernel insists on zeros.
static union bpf_attr *cleared(union bpf_attr *attr)
{
    return memset(attr, 0, sizeof(*attr));
}

static int new_cell(uint32_t size, uint32_t flags)
{
    union bpf_attr attr;
    cleared(&attr)->map_type = BPF_MAP_TYPE_ARRAY;
    attr.key_size = sizeof(uint32_t);
    attr.value_size = size;
    attr.max_entries = 1;
    attr.map_flags = flags;
    return bpf(BPF_MAP_CREATE, &attr);
}

static bool access_cell(enum bpf_cmd command, int cell, const void *value)
{
    static const uint32_t key = 0;
    union bpf_attr attr;
    cleared(&attr)->map_fd = (uint32_t)cell;
    attr.key = value ? (uintptr_t)&key : 0;
    attr.value = (uintptr_t)value;
    return bpf(command, &attr) == 0;
}

static int load_program(int answers, int format)
{
    enum {
        SET = BPF_ALU64 | BPF_MOV | BPF_K,
        COPY = BPF_ALU64 | BPF_MOV | BPF_X,
        WIDE = BPF_LD | BPF_DW
    };
    // bpf_snprintf(answer, ANSWER_BYTES, "%pS", &first_argument, 8)
    const struct bpf_insn code[] = {
        {BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_1, BPF_REG_1, 0, 0},
        {BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, BPF_REG_1, -8, 0},
        {WIDE, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, answers},
        {0},
        {SET, BPF_REG_2, 0, 0, ANSWER_BYTES},
        {WIDE, BPF_REG_3, BPF_PSEUDO_MAP_VALUE, 0, format},
        {0},
        {COPY, BPF_REG_4, BPF_REG_10, 0, 0},
        {BPF_ALU64 | BPF_ADD, BPF_REG_4, 0, 0, -8},
        {SET, BPF_REG_5, 0, 0, 8},
        {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_snprintf},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    union bpf_attr attr;
    cleared(&attr)->prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    attr.insns = (uintptr_t)code;
    attr.insn_cnt = KP_COUNT(code);
    attr.license = (uintptr_t) "Dual MIT/GPL";
    strcpy(attr.prog_name, "kperf_symbol");
    return bpf(BPF_PROG_LOAD, &attr);
}

struct kp_kernel_query *kp_kernel_query_open(void)
{
    // The verifier takes a format only from a map that can no longer change.
    KP_AUTO_CLOSE int format = new_cell(sizeof(FORMAT), BPF_F_RDONLY_PROG);
    if (format < 0 || !access_cell(BPF_MAP_UPDATE_ELEM, format, FORMAT) ||
        !access_cell(BPF_MAP_FREEZE, format, NULL))
        return NULL;
    struct kp_kernel_query *query = KP_NEW(struct kp_kernel_query);
    query->answers = new_cell(ANSWER_BYTES, 0);
    query->program = load_program(query->answers, format);
    if (query->program >= 0)
        return query;
    kp_kernel_query_close(query);
    return NULL;
}

void kp_kernel_query_close(struct kp_kernel_query *query)
{
    if (!query)
        return;
    kp_fd_close(&query->program);
    kp_fd_close(&query->answers);
    free(query);
}

// BPF's code is in no module, so only its name tells it from the core's: a program's has its tag.
static bool is_program(const char *name)
{
    return fnmatch("bpf_prog_*", name, 0) == 0 &&
           strspn(name + strlen("bpf_prog_"), "0123456789abcdef") == (size_t)2 * BPF_TAG_SIZE;
}

// The core has functions of such names too.
static bool may_be_generated(const char *name)
{
    return fnmatch("bpf_trampoline_[0-9]*", name, 0) == 0 ||
           fnmatch("bpf_dispatcher_*", name, 0) == 0;
}

// The answer is "name+0x1f/0x90", then " [module]" if it is a module's; or just the number.
static bool ask(struct kp_kernel_query *query, uint64_t address)
{
    union bpf_attr attr;
    cleared(&attr)->test.prog_fd = (uint32_t)query->program;
    attr.test.ctx_in = (uintptr_t)&address;
    attr.test.ctx_size_in = sizeof(address);
    return bpf(BPF_PROG_TEST_RUN, &attr) == 0 && (int32_t)attr.test.retval > 0 &&
           access_cell(BPF_MAP_LOOKUP_ELEM, query->answers, query->answer);
}

bool kp_kernel_query_is_vacant(struct kp_kernel_query *query, uint64_t address)
{
    return ask(query, address) && !strchr(query->answer, '+');
}

bool kp_kernel_query_symbol(struct kp_kernel_query *query, uint64_t address,
                            struct kp_kernel_symbol *symbol)
{
    char *offset = ask(query, address) ? strchr(query->answer, '+') : NULL;
    if (!offset)
        return false;
    *offset++ = '\0';
    char *size;
    uint64_t within = strtoull(offset, &size, 16);
    *symbol = (struct kp_kernel_symbol){
        .name = query->answer,
        .owner = is_program(query->answer) ? "[bpf]" : strchr(offset, '['),
        .start = address - within,
        .size = *size == '/' ? strtoull(size + 1, NULL, 16) : 0,
    };
    return !may_be_generated(symbol->name);
}
