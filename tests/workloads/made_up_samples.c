// made_up_samples SAMPLES CPUS THREADS DIRECTORY MODULES OFFSET: writes a perf.data in pipe form,
// of a process that has mapped 1.so to MODULES.so of DIRECTORY and runs the code at OFFSET in them.
//
// Sample N, from 0, is taken at START_NS + N * STEP_NS, in thread N % THREADS and module
// N % MODULES. All CPUs take one in turn, in an order that changes each time. As perf does, the
// file holds one CPU's samples after another's, in rounds.
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PID = 100000,
    START_NS = 1000000000,
    STEP_NS = 4000,
    SAMPLES_A_VISIT = 256,
    CALLERS = 7,
    CALL_PATHS = 1024,
    MODULE_BYTES = 1 << 20,
    RECORD_ATTR = 64,
    RECORD_FINISHED_ROUND = 68,
};

struct stamp {
    uint32_t pid, tid;
    uint64_t time_ns, cpu;
};

static uint64_t samples, cpus, threads, modules, offset;

static void put(uint32_t type, const void *body, size_t size)
{
    struct perf_event_header header = {type, PERF_RECORD_MISC_USER, sizeof(header) + size};
    fwrite(&header, sizeof(header), 1, stdout);
    fwrite(body, 1, size, stdout);
}

static void put_start(void)
{
    fwrite("PERFILE2\20\0\0\0\0\0\0", 16, 1, stdout);
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attr),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = STEP_NS * cpus,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_CALLCHAIN,
        .sample_id_all = 1,
    };
    put(RECORD_ATTR, &attr, sizeof(attr));
}

static void put_thread(uint32_t number)
{
    struct {
        uint32_t pid, tid;
        char name[16];
        struct stamp stamp;
    } comm = {PID, PID + number, "", {PID, PID + number, 1, 0}};
    snprintf(comm.name, sizeof(comm.name), "t%u", number);
    put(PERF_RECORD_COMM, &comm, sizeof(comm));
}

// Downwards, as the kernel places them.
static uint64_t start_of(uint64_t module)
{
    return 0x7f0000000000 - module * MODULE_BYTES;
}

static void put_module(const char *directory, uint64_t module)
{
    struct {
        uint32_t pid, tid;
        uint64_t start, size, offset;
        char path[512];
        struct stamp stamp;
    } mapping = {PID, PID, start_of(module), MODULE_BYTES, 0, "", {PID, PID, 1, 0}};
    snprintf(mapping.path, sizeof(mapping.path), "%s/%d.so", directory, (int)module + 1);
    put(PERF_RECORD_MMAP, &mapping, sizeof(mapping));
}

static uint64_t scramble(uint64_t number)
{
    number = (number + 1) * 0x9e3779b97f4a7c15;
    return (number ^ number >> 29) * 0xd6e8feb86659fd93 >> 32;
}

static void put_sample(uint64_t number, uint64_t cpu)
{
    uint64_t ip = start_of(number % modules) + offset;
    struct {
        uint64_t ip;
        struct stamp stamp;
        uint64_t length, chain[2 + CALLERS];
    } sample = {ip,
                {PID, PID + number % threads, START_NS + number * STEP_NS, cpu},
                2 + CALLERS,
                {PERF_CONTEXT_USER, ip}};
    uint64_t path = number % modules + scramble(number) % (CALL_PATHS / modules + 1) * modules;
    for (uint64_t i = 0; i < CALLERS; i++)
        sample.chain[2 + i] = start_of(scramble(path * CALLERS + i) % modules) + offset + 1;
    put(PERF_RECORD_SAMPLE, &sample, sizeof(sample));
}

// Where `cpu` comes in a turn. Each step maps the numbers below a power of two onto themselves.
static uint64_t place_in_turn(uint64_t turn, uint64_t cpu)
{
    uint64_t key = scramble(turn);
    uint64_t place = (cpu * (key | 1) + (key >> 12)) % cpus;
    return (place ^ place >> 3) * (key >> 20 | 1) % cpus;
}

static void put_round(uint64_t first_turn)
{
    for (uint64_t cpu = 0; cpu < cpus; cpu++) {
        for (uint64_t turn = first_turn; turn < first_turn + SAMPLES_A_VISIT; turn++) {
            uint64_t number = turn * cpus + place_in_turn(turn, cpu);
            if (number < samples)
                put_sample(number, cpu);
        }
    }
    put(RECORD_FINISHED_ROUND, "", 0);
}

int main(int argc, char **argv)
{
    if (argc != 7)
        return 2;
    samples = strtoull(argv[1], NULL, 0);
    cpus = strtoull(argv[2], NULL, 0);
    threads = strtoull(argv[3], NULL, 0);
    modules = strtoull(argv[5], NULL, 0);
    offset = strtoull(argv[6], NULL, 0);
    if (__builtin_popcountll(cpus) != 1 || !threads || !modules)
        return 2;

    static char buffer[1 << 20];
    setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
    put_start();
    for (uint32_t thread = 0; thread < threads; thread++)
        put_thread(thread);
    for (uint64_t module = 0; module < modules; module++)
        put_module(argv[4], module);
    for (uint64_t turn = 0; turn * cpus < samples; turn += SAMPLES_A_VISIT)
        put_round(turn);
    return fclose(stdout) != 0;
}
