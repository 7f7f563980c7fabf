// thread_churn: starts and ends threads without pause: some from the main thread, and some in
// chains, where each starts the next. After each SIGUSR1, the threads of one chain and the main
// thread's own make exactly CALLS calls of getppid, one a thread, and it prints "done".
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CALLS = 50
};

static atomic_int calls_due;
static atomic_int calls_made;
static pthread_attr_t detached;

static void call_if_due(void)
{
    int due = calls_due;
    if (due <= 0 || !atomic_compare_exchange_strong(&calls_due, &due, due - 1))
        return;
    syscall(SYS_getppid);
    if (++calls_made % CALLS == 0)
        dprintf(STDOUT_FILENO, "done %d\n", calls_made / CALLS);
}

static void *live_briefly(void *unused)
{
    call_if_due();
    return unused;
}

static void *pass_on(void *unused)
{
    call_if_due();
    usleep(200);
    pthread_t next;
    while (pthread_create(&next, &detached, pass_on, NULL) != 0)
        usleep(100);
    return unused;
}

static void ask_for_calls(int signal)
{
    (void)signal;
    calls_due += CALLS;
}

int main(void)
{
    signal(SIGUSR1, ask_for_calls);
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    pthread_t threads[4];
    pthread_create(&threads[0], &detached, pass_on, NULL);
    dprintf(STDOUT_FILENO, "ready\n");
    for (;;) {
        bool started[4];
        for (int i = 0; i < 4; i++)
            started[i] = pthread_create(&threads[i], NULL, live_briefly, NULL) == 0;
        for (int i = 0; i < 4; i++) {
            if (started[i])
                pthread_join(threads[i], NULL);
        }
    }
}
