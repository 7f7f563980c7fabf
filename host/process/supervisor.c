#include "process/supervisor.h"

#include "base/clock.h"
#include "base/map.h"
#include "process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// From SIGTERM to SIGKILL.
#define GRACE_NS KP_NS_PER_S

enum {
    ENDING_POLL_MS = 10,
    STATUS_NOT_RUN = 127,
};

static void report(int barrier, int errnum)
{
    struct kp_supervisor_report message = {.pid = getpid(), .errnum = errnum};
    send(barrier, &message, sizeof(message), MSG_NOSIGNAL);
}

static void receive(int barrier, void *into, size_t size)
{
    if (recv(barrier, into, size, MSG_WAITALL) != (ssize_t)size)
        _exit(STATUS_NOT_RUN);
}

static char **take_strings(char **text, uint32_t count)
{
    char **strings = kp_alloc(count + 1, sizeof(*strings));
    for (uint32_t i = 0; i < count; i++) {
        strings[i] = *text;
        *text += strlen(*text) + 1;
    }
    return strings;
}

// 0 if `path` is a program that we may run, else why not.
static int why_not_runnable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0 ? 0 : EACCES;
}

// Searches as a shell does, ahead of the exec, so that a wrong name fails at launch. An empty entry
// of PATH, which an unset variable leaves, does not stand for the working directory here.
static char *find_program(const char *name, int *errnum)
{
    if (strchr(name, '/')) {
        *errnum = why_not_runnable(name);
        return *errnum ? NULL : kp_strdup(name);
    }
    const char *search_path = getenv("PATH");
    KP_AUTO_FREE char *directories = kp_strdup(search_path ? search_path : "/bin:/usr/bin");
    *errnum = ENOENT;
    for (char *rest = directories; rest && *name;) {
        const char *directory = strsep(&rest, ":");
        if (!*directory)
            continue;
        char *path = kp_format("%s/%s", directory, name);
        if (why_not_runnable(path) == 0) {
            *errnum = 0;
            return path;
        }
        if (access(path, F_OK) == 0)
            *errnum = EACCES;
        free(path);
    }
    return NULL;
}

// Waits for the host's word to go on.
static void change_environment(int barrier)
{
    uint32_t size;
    receive(barrier, &size, sizeof(size));
    if (size == 0)
        return;
    KP_AUTO_FREE char *changes = kp_alloc(size, 1);
    receive(barrier, changes, size);
    for (char *change = changes, *value; change < changes + size; change = strchr(value, 0) + 1) {
        value = change + 1;
        const char *name = strsep(&value, "=");
        const char *rest = *change == KP_SUPERVISOR_PREPEND ? getenv(name) : NULL;
        KP_AUTO_FREE char *whole = rest ? kp_format("%s:%s", value, rest) : kp_strdup(value);
        setenv(name, whole, true);
    }
}

static _Noreturn void become_command(int barrier)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fcntl(barrier, F_SETFD, FD_CLOEXEC);

    struct kp_supervisor_order order;
    receive(barrier, &order, sizeof(order));
    char *text = kp_alloc(order.text_size, 1);
    receive(barrier, text, order.text_size);
    char **argv = take_strings(&text, order.argument_count);
    environ = take_strings(&text, order.environment_count);

    int errnum = ENOENT;
    const char *program = argv[0] ? find_program(argv[0], &errnum) : NULL;
    report(barrier, errnum);
    if (program) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        change_environment(barrier);
        execv(program, argv);
        report(barrier, errno);
    }
    _exit(STATUS_NOT_RUN);
}

// Collects the children that have exited. False once there are none left.
static bool reap(pid_t command, int lifeline)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        uint8_t code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        if (pid == command)
            send(lifeline, &code, 1, MSG_NOSIGNAL);
    }
    return pid == 0;
}

// Sends `signal` to each child that has not had it. Only we can reap them, so no id is stale.
static void signal_children(int signal, struct kp_map *last_sent)
{
    kp_pids pids = {0};
    kp_procfs_processes(&pids);
    KP_VEC_EACH (pid, &pids) {
        struct kp_task_stat stat;
        if (!kp_procfs_stat(*pid, &stat) || stat.parent != getpid())
            continue;
        struct kp_map_entry *sent = kp_map_put(last_sent, (uint64_t)*pid);
        if (sent->number != (uint64_t)signal)
            kill(*pid, signal);
        sent->number = (uint64_t)signal;
    }
    KP_VEC_FREE(&pids);
}

static void supervise(pid_t command, int lifeline, int exits)
{
    struct pollfd watched[] = {{.fd = exits, .events = POLLIN}, {.fd = lifeline, .events = POLLIN}};
    struct kp_map last_sent = {0};
    uint64_t kill_ns = 0; // set once they are to end

    while (reap(command, lifeline)) {
        if (kill_ns) {
            // One that we may not signal, such as sudo's, must not hold up the host for ever.
            if (kp_now_ns() > kill_ns + GRACE_NS)
                break;
            signal_children(kp_now_ns() < kill_ns ? SIGTERM : SIGKILL, &last_sent);
        }
        poll(watched, KP_COUNT(watched), kill_ns ? ENDING_POLL_MS : -1);

        struct signalfd_siginfo info;
        if (watched[0].revents && read(exits, &info, sizeof(info)) < 0)
            continue;
        if (watched[1].revents) {
            char request;
            bool asked = recv(lifeline, &request, 1, 0) == 1;
            kill_ns = kp_now_ns() + (asked ? GRACE_NS : 0);
            watched[1].fd = asked ? lifeline : -1;
        }
    }
    kp_map_free(&last_sent);
}

int kp_supervisor_main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    int barrier = (int)strtol(argv[1], NULL, 10);
    int lifeline = (int)strtol(argv[2], NULL, 10);

    // The host spawned us with every signal blocked, so Ctrl-C passes us by.
    prctl(PR_SET_NAME, "kperf-supervisor");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    int exits = signalfd(-1, &child_signal, SFD_CLOEXEC);

    pid_t command = exits < 0 ? -1 : fork();
    if (command < 0) {
        report(barrier, errno);
        return 1;
    }
    if (command == 0) {
        close(lifeline);
        become_command(barrier);
    }

    // Whoever reads the command's output waits for its end, not ours.
    close(barrier);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    supervise(command, lifeline, exits);
    _exit(0);
}
