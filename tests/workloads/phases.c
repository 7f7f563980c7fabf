// phases PHASE:MILLISECONDS...: spends that much CPU time in each phase, in turn.
//   compute   loads from one array, in `compute`
//   faults    page faults, in `fault_storm`
//   calls     system calls, in `call_storm`
//   sleep     no CPU time at all; the time is the wall clock's
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGES_A_ROUND = 64,
    CALLS_A_ROUND = 200,
    STEPS_A_ROUND = 100000,
};

static volatile uint32_t cells[1024];

static int64_t cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

__attribute__((noinline)) static void compute(int64_t end_ns)
{
    while (cpu_ns() < end_ns)
        for (int i = 0; i < STEPS_A_ROUND; i++)
            (void)cells[i % 1024];
}

__attribute__((noinline)) static void fault_storm(int64_t end_ns)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    while (cpu_ns() < end_ns) {
        volatile char *pages = mmap(NULL, PAGES_A_ROUND * page, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t i = 0; i < PAGES_A_ROUND; i++)
            pages[i * page] = 1;
        munmap((void *)pages, PAGES_A_ROUND * page);
    }
}

__attribute__((noinline)) static void call_storm(int64_t end_ns)
{
    while (cpu_ns() < end_ns) {
        for (int i = 0; i < CALLS_A_ROUND; i++) {
            syscall(SYS_getppid);
            for (int j = 0; j < 16; j++)
                (void)cells[j];
        }
    }
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *colon = strchr(argv[i], ':');
        int64_t ns = colon ? strtol(colon + 1, NULL, 10) * 1000000 : 0;
        if (strstr(argv[i], "compute:"))
            compute(cpu_ns() + ns);
        else if (strstr(argv[i], "faults:"))
            fault_storm(cpu_ns() + ns);
        else if (strstr(argv[i], "calls:"))
            call_storm(cpu_ns() + ns);
        else if (strstr(argv[i], "sleep:"))
            usleep((useconds_t)(ns / 1000));
        else
            return 2;
    }
    return 0;
}
