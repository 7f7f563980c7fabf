#include "perf/events/generic.h"

#include "perf/events/names.h"

#include <linux/perf_event.h>

#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id, NULL

static const struct kp_generic_event EVENTS[] = {
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), "cpu_cycles"},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS), "inst_retired"},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES), "l1d_cache"},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES), "l1d_cache_refill"},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "br_retired"},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES), "br_mis_pred"},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES), "bus_cycles"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
     "stall_frontend"},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
     "stall_backend"},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), NULL},
    {"cpu-clock", NULL, SOFTWARE(CPU_CLOCK)},
    {"task-clock", NULL, SOFTWARE(TASK_CLOCK)},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS)},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ)},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS)},
    {"dummy", NULL, SOFTWARE(DUMMY)},
    {"bpf-output", NULL, SOFTWARE(BPF_OUTPUT)},
    {"cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES)},
};

// A cache event is CACHE[-OPERATION][-RESULT]. Each row has the words for the id that is its index.
#define MAX_WORDS 5
typedef const char *const word_row[MAX_WORDS];

static word_row CACHES[] = {
    {"L1-dcache", "l1-d", "l1d", "L1-data"},
    {"L1-icache", "l1-i", "l1i", "L1-instruction"},
    {"LLC", "L2"},
    {"dTLB", "d-tlb", "Data-TLB"},
    {"iTLB", "i-tlb", "Instruction-TLB"},
    {"branch", "bpu", "btb", "bpc"},
    {"node"},
};
static word_row OPERATIONS[] = {
    {"load", "loads", "read"},
    {"store", "stores", "write"},
    {"prefetch", "prefetches", "speculative-read", "speculative-load"},
};
static word_row RESULTS[] = {{"refs", "reference", "ops", "access"}, {"misses", "miss"}};

static bool cache_has(int cache, int operation)
{
    if (cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU)
        return operation == PERF_COUNT_HW_CACHE_OP_READ;
    return cache != PERF_COUNT_HW_CACHE_L1I || operation != PERF_COUNT_HW_CACHE_OP_WRITE;
}

// Takes a word and the dash after it, and gives its row; or -1.
static int take_word(const char **text, word_row *rows, size_t row_count)
{
    for (size_t row = 0; row < row_count; row++) {
        for (size_t i = 0; i < MAX_WORDS && rows[row][i]; i++) {
            size_t length = strlen(rows[row][i]);
            if (strncasecmp(*text, rows[row][i], length) != 0)
                continue;
            const char *rest = *text + length;
            if (!*rest || (*rest == '-' && rest[1])) {
                *text = *rest ? rest + 1 : rest;
                return (int)row;
            }
        }
    }
    return -1;
}

static bool find_cache_event(const char *name, struct kp_generic_event *found)
{
    int cache = take_word(&name, CACHES, KP_COUNT(CACHES));
    int operation = take_word(&name, OPERATIONS, KP_COUNT(OPERATIONS));
    int result = take_word(&name, RESULTS, KP_COUNT(RESULTS));
    if (operation < 0)
        operation = take_word(&name, OPERATIONS, KP_COUNT(OPERATIONS));
    operation = KP_MAX(operation, 0);
    if (cache < 0 || *name || !cache_has(cache, operation))
        return false;
    *found = (struct kp_generic_event){
        .type = PERF_TYPE_HW_CACHE,
        .config = (uint64_t)(cache | operation << 8 | KP_MAX(result, 0) << 16),
    };
    return true;
}

bool kp_generic_find(const char *name, struct kp_generic_event *found)
{
    for (size_t i = 0; i < KP_COUNT(EVENTS); i++) {
        const char *alias = EVENTS[i].alias;
        if (strcasecmp(name, EVENTS[i].name) == 0 || (alias && strcasecmp(name, alias) == 0)) {
            *found = EVENTS[i];
            return true;
        }
    }
    return find_cache_event(name, found);
}

void kp_generic_list(struct kp_names *into)
{
    for (size_t i = 0; i < KP_COUNT(EVENTS); i++)
        kp_names_add(into, "%s", EVENTS[i].name);
    for (int cache = 0; cache < (int)KP_COUNT(CACHES); cache++) {
        for (int operation = 0; operation < (int)KP_COUNT(OPERATIONS); operation++) {
            if (!cache_has(cache, operation))
                continue;
            kp_names_add(into, "%s-%s", CACHES[cache][0], OPERATIONS[operation][1]);
            kp_names_add(into, "%s-%s-misses", CACHES[cache][0], OPERATIONS[operation][0]);
        }
    }
}

char *kp_generic_name(uint32_t type, uint64_t config)
{
    KP_AUTO_NAMES struct kp_names names = {0};
    kp_generic_list(&names);
    KP_VEC_EACH (name, &names.list) {
        struct kp_generic_event event;
        if (kp_generic_find(*name, &event) && event.type == type && event.config == config)
            return kp_strdup(*name);
    }
    return NULL;
}
