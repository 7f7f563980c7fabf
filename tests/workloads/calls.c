// Makes known numbers of getppid calls, and prints "TID PID NAME CALLS" for each thread that did.
//
//   calls family THREADS CHILDREN [GATE]  worker threads, then short-lived children, four at a time
//   calls steps                           a count of calls for each number read from the input
//   calls forever                         calls without end, as a neighbour
//   calls idle THREADS                    threads that sleep
//   calls churn                           starts threads without end; SIGUSR1 lets 100 of them call
//
// With GATE, the workers exist from the start, and all wait until that file does.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *gate;

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static void call(const char *name, long count)
{
    prctl(PR_SET_NAME, name);
    for (long i = 0; i < count; i++) {
        syscall(SYS_getppid);
        if (i % 500 == 499)
            sched_yield();
    }
    dprintf(STDOUT_FILENO, "%d %d %s %ld\n", gettid(), getpid(), name, count);
}

static void wait_at_gate(void)
{
    while (gate && access(gate, F_OK) != 0)
        usleep(2000);
}

static void *work(void *index)
{
    char name[32];
    snprintf(name, sizeof(name), "worker-%ld", *(long *)index);
    wait_at_gate();
    call(name, 2000 + 100 * *(long *)index);
    return NULL;
}

static void family(long thread_count, long children)
{
    static pthread_t threads[64];
    static long indexes[64];
    for (long i = 0; i < thread_count; i++) {
        indexes[i] = i;
        pthread_create(&threads[i], NULL, work, &indexes[i]);
    }
    dprintf(STDOUT_FILENO, "ready\n");
    wait_at_gate();
    for (long i = 0; i < children; i++) {
        if (i >= 4)
            wait(NULL);
        if (fork() == 0) {
            call("child", 10 + i);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    call("main", 777);
}

static void steps(void)
{
    dprintf(STDOUT_FILENO, "ready\n");
    for (char line[32]; fgets(line, sizeof(line), stdin);)
        call("steps", number(line));
}

static void *sleep_forever(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static atomic_bool churn_calls;

static void start_calling(int signal)
{
    churn_calls = signal;
}

static void *churn_once(void *calls)
{
    if (calls)
        call("churn", 10);
    return NULL;
}

static void churn(void)
{
    signal(SIGUSR1, start_calling);
    dprintf(STDOUT_FILENO, "ready\n");
    for (int left = 100; left > 0;) {
        void *calls = churn_calls ? &left : NULL;
        pthread_t thread;
        pthread_create(&thread, NULL, churn_once, calls);
        pthread_join(thread, NULL);
        left -= calls != NULL;
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "family") == 0 && argc >= 4) {
        gate = argv[4];
        family(number(argv[2]) % 64, number(argv[3]));
    } else if (strcmp(mode, "steps") == 0) {
        steps();
    } else if (strcmp(mode, "churn") == 0) {
        churn();
    } else if (strcmp(mode, "forever") == 0) {
        dprintf(STDOUT_FILENO, "ready\n");
        for (unsigned i = 0;; i++)
            syscall(i % 100 ? SYS_getppid : SYS_sched_yield);
    } else if (strcmp(mode, "idle") == 0 && argc == 3) {
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 1 << 17);
        for (long i = 1; i < number(argv[2]); i++)
            pthread_create(&(pthread_t){0}, &small, sleep_forever, NULL);
        dprintf(STDOUT_FILENO, "ready\n");
        sleep_forever(NULL);
    } else {
        return 2;
    }
    return 0;
}
