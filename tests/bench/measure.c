// measure FILE PROGRAM ARG...: runs a program, writes "WALL_NS CPU_NS PEAK_BYTES" to FILE, and
// exits as the program did.
//
// The wall time ends with the program. The CPU time is that of all its descendants, orphans too,
// and the peak is the largest resident size that any one of them reached. A child's peak starts at
// its parent's size, which is why a program this small does the measuring.
#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static uint64_t to_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_usec * 1000;
}

static int fail(const char *what)
{
    perror(what);
    return 127;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: measure FILE PROGRAM ARG...\n", stderr);
        return 2;
    }
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return fail("prctl");

    uint64_t began_ns = kp_now_ns();
    pid_t child = fork();
    if (child == 0) {
        execvp(argv[2], argv + 2);
        _exit(fail(argv[2]));
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return fail(argv[2]);
    uint64_t wall_ns = kp_now_ns() - began_ns;
    while (wait(NULL) > 0)
        continue;

    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    FILE *report = fopen(argv[1], "w");
    if (!report)
        return fail(argv[1]);
    fprintf(report, "%" PRIu64 " %" PRIu64 " %ld\n", wall_ns,
            to_ns(usage.ru_utime) + to_ns(usage.ru_stime), usage.ru_maxrss * 1024);
    if (fclose(report) != 0)
        return fail(argv[1]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
