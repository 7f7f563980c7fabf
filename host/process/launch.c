#include "process/launch.h"

#include "base/buffer.h"
#include "base/cpuset.h"
#include "base/destination.h"
#include "base/memory.h"
#include "base/sysfs.h"
#include "base/vec.h"
#include "process/limits.h"
#include "process/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct kp_launch {
    struct kp_launch *_Atomic next;
    char *program;
    pid_t pid;
    pid_t supervisor;
    int pidfd;
    int barrier; // open while it is held
    int lifeline;
    struct kp_launch_state state;
    struct kp_buffer changes; // to its environment, as the supervisor takes them
    KP_VEC(int) kept;
};

// Those with a supervisor. A signal handler walks it, so each change is one store.
static struct kp_launch *_Atomic supervised;

// The descriptors that the supervisor starts with; -1 where it keeps the host's.
struct inheritance {
    int barrier;
    int lifeline;
    int cwd;
    int streams[3];
};

static void close_inheritance(struct inheritance *fds)
{
    kp_fd_close(&fds->barrier);
    kp_fd_close(&fds->lifeline);
    kp_fd_close(&fds->cwd);
    for (size_t i = 0; i < KP_COUNT(fds->streams); i++)
        kp_fd_close(&fds->streams[i]);
}

static bool open_socket_pair(int *ours, int *theirs)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

static bool open_inheritance(struct kp_launch *launch, const struct kp_command *command,
                             struct inheritance *fds, struct kp_error *err)
{
    if (!open_socket_pair(&launch->barrier, &fds->barrier) ||
        !open_socket_pair(&launch->lifeline, &fds->lifeline))
        return kp_fail_errno(err, errno, "cannot run \"%s\"", launch->program);
    if (command->cwd) {
        fds->cwd = open(command->cwd, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fds->cwd < 0)
            return kp_fail_errno(err, errno, "cannot run \"%s\" in %s", launch->program,
                                 command->cwd);
    }
    const char *const *paths = command->streams;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (!paths[fd])
            continue;
        if (fd == STDERR_FILENO && paths[fd - 1] && strcmp(paths[fd], paths[fd - 1]) == 0)
            fds->streams[fd] = fcntl(fds->streams[fd - 1], F_DUPFD_CLOEXEC, 0);
        else if (fd == STDIN_FILENO)
            fds->streams[fd] = open(paths[fd], O_RDONLY | O_CLOEXEC);
        else
            fds->streams[fd] = kp_destination_open(paths[fd]);
        if (fds->streams[fd] < 0) {
            int errnum = errno;
            KP_AUTO_FREE char *action =
                kp_format("cannot open %s for \"%s\"", paths[fd], launch->program);
            return kp_destination_fail(err, errnum, action);
        }
    }
    return true;
}

static bool spawn_supervisor(struct kp_launch *launch, const struct kp_command *command,
                             struct kp_error *err)
{
    KP_CLEANUP(close_inheritance) struct inheritance fds = {-1, -1, -1, {-1, -1, -1}};
    if (!open_inheritance(launch, command, &fds, err))
        return false;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    // Duplicating a descriptor onto itself lets it survive the exec.
    posix_spawn_file_actions_adddup2(&actions, fds.barrier, fds.barrier);
    posix_spawn_file_actions_adddup2(&actions, fds.lifeline, fds.lifeline);
    if (fds.cwd >= 0)
        posix_spawn_file_actions_addfchdir_np(&actions, fds.cwd);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fds.streams[fd] >= 0)
            posix_spawn_file_actions_adddup2(&actions, fds.streams[fd], fd);
    }

    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    // Through a descriptor, it is this binary even after an upgrade, and under valgrind.
    KP_AUTO_CLOSE int binary = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    KP_AUTO_FREE char *path = kp_format("/proc/self/fd/%d", binary);
    KP_AUTO_FREE char *barrier = kp_format("%d", fds.barrier);
    KP_AUTO_FREE char *lifeline = kp_format("%d", fds.lifeline);
    char *argv[] = {KP_SUPERVISOR_NAME, barrier, lifeline, NULL};
    int errnum = binary < 0
                     ? errno
                     : posix_spawn(&launch->supervisor, path, &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (errnum)
        return kp_fail_errno(err, errnum, "cannot start a process for \"%s\"", launch->program);
    launch->next = supervised;
    supervised = launch;
    return true;
}

static uint32_t append_strings(struct kp_buffer *text, const char *const *strings)
{
    uint32_t count = 0;
    for (; strings[count]; count++)
        kp_buffer_append(text, strings[count], strlen(strings[count]) + 1);
    return count;
}

static void send_all(int socket, const void *bytes, size_t size)
{
    ssize_t sent = 0;
    for (size_t done = 0; done < size && sent >= 0; done += (size_t)sent)
        sent = send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
}

// False if the barrier closed instead.
static bool receive_report(const struct kp_launch *launch, struct kp_supervisor_report *report)
{
    return recv(launch->barrier, report, sizeof(*report), MSG_WAITALL) == sizeof(*report);
}

static bool send_order(struct kp_launch *launch, const struct kp_command *command,
                       struct kp_error *err)
{
    KP_AUTO_BUFFER struct kp_buffer text = {0};
    struct kp_supervisor_order order;
    order.argument_count = append_strings(&text, command->argv);
    order.environment_count = append_strings(&text, command->environment);
    order.text_size = (uint32_t)text.size;
    send_all(launch->barrier, &order, sizeof(order));
    send_all(launch->barrier, text.bytes, text.size);

    struct kp_supervisor_report report;
    if (!receive_report(launch, &report)) {
        kp_fail(err, KP_ERROR_SYSTEM, "cannot run \"%s\": its process died before it began",
                launch->program);
        return kp_error_advise(err, "check the limits on memory and descriptors: `ulimit -a`");
    }
    launch->pid = report.pid;
    if (report.errnum == 0)
        return true;
    kp_fail_errno(err, report.errnum, "cannot run \"%s\"", launch->program);
    if (report.errnum == ENOENT && !strchr(launch->program, '/'))
        kp_error_advise(err, "it is in no directory of PATH; for a program in this one, write ./%s",
                        launch->program);
    else if (report.errnum == EACCES)
        kp_error_advise(err, "it must be a file that you may execute: see `ls -l` and `chmod +x`");
    return false;
}

static bool pin(const struct kp_launch *launch, const char *list, struct kp_error *err)
{
    struct kp_cpuset cpus;
    if (!kp_cpuset_parse(&cpus, list, err))
        return false;
    if (sched_setaffinity(launch->pid, sizeof(cpus.words), (const cpu_set_t *)cpus.words) == 0)
        return true;
    kp_fail(err, KP_ERROR_USAGE, "cannot run \"%s\" on CPUs %s: none is online and open to it",
            launch->program, list);
    return kp_error_advise(err, "Cpus_allowed_list in /proc/self/status has those that are");
}

static bool prepare(struct kp_launch *launch, const struct kp_command *command,
                    struct kp_error *err)
{
    if (!spawn_supervisor(launch, command, err) || !send_order(launch, command, err))
        return false;
    launch->pidfd = (int)syscall(SYS_pidfd_open, launch->pid, 0);
    if (launch->pidfd < 0)
        return kp_fail_errno(err, errno, "cannot watch \"%s\"", launch->program);
    kp_limits_restore_descriptors(launch->pid);
    return !command->cpus || pin(launch, command->cpus, err);
}

struct kp_launch *kp_launch_hold(const struct kp_command *command, struct kp_error *err)
{
    struct kp_launch *launch = KP_NEW(struct kp_launch);
    launch->program = kp_strdup(command->argv[0]);
    launch->pidfd = launch->barrier = launch->lifeline = -1;
    if (prepare(launch, command, err))
        return launch;
    kp_launch_free(launch);
    return NULL;
}

static void change(struct kp_launch *launch, enum kp_supervisor_change how, const char *name,
                   const char *value)
{
    kp_buffer_printf(&launch->changes, "%c%s=%s", how, name, value);
    kp_buffer_append(&launch->changes, "", 1);
}

void kp_launch_set(struct kp_launch *launch, const char *name, const char *value)
{
    change(launch, KP_SUPERVISOR_SET, name, value);
}

void kp_launch_prepend(struct kp_launch *launch, const char *name, const char *value)
{
    change(launch, KP_SUPERVISOR_PREPEND, name, value);
}

void kp_launch_keep(struct kp_launch *launch, int fd)
{
    KP_VEC_PUSH(&launch->kept, fd);
}

bool kp_launch_start(struct kp_launch *launch, struct kp_error *err)
{
    if (launch->barrier < 0)
        return true;
    uint32_t size = (uint32_t)launch->changes.size;
    send_all(launch->barrier, &size, sizeof(size));
    send_all(launch->barrier, launch->changes.bytes, size);
    struct kp_supervisor_report report;
    bool failed = receive_report(launch, &report);
    kp_fd_close(&launch->barrier);
    if (!failed)
        return true;
    kp_fail_errno(err, report.errnum, "cannot run \"%s\"", launch->program);
    if (report.errnum == ENOEXEC)
        kp_error_advise(err, "it is no program for this machine; a script needs a #! line");
    else if (report.errnum == ENOENT)
        kp_error_advise(err, "its interpreter is missing: check its #! line, also for a CR at "
                             "the end, or its ELF loader");
    return false;
}

pid_t kp_launch_pid(const struct kp_launch *launch)
{
    return launch->pid;
}

pid_t kp_launch_supervisor(const struct kp_launch *launch)
{
    return launch->supervisor;
}

int kp_launch_fd(const struct kp_launch *launch)
{
    return launch->lifeline;
}

struct kp_launch_state kp_launch_poll(struct kp_launch *launch)
{
    struct kp_launch_state *state = &launch->state;
    while (!state->all_gone) {
        uint8_t status;
        ssize_t size = recv(launch->lifeline, &status, 1, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN)
            break;
        state->all_gone = size <= 0;
        // A supervisor that is killed takes the command with it.
        if (!state->exited)
            state->status = size == 1 ? status : 128 + SIGKILL;
        state->exited = true;
    }
    return *state;
}

bool kp_launch_signal(struct kp_launch *launch, int signal, struct kp_error *err)
{
    if (launch->pidfd < 0 || syscall(SYS_pidfd_send_signal, launch->pidfd, signal, NULL, 0) == 0 ||
        errno == ESRCH)
        return true;
    return kp_fail_errno(err, errno, "cannot send signal %d to \"%s\"", signal, launch->program);
}

void kp_launch_end(struct kp_launch *launch)
{
    kp_fd_close(&launch->barrier);
    if (launch->supervisor) {
        send_all(launch->lifeline, "", 1);
        waitpid(launch->supervisor, NULL, 0);
        launch->supervisor = 0;
        kp_launch_poll(launch);

        struct kp_launch *_Atomic *link = &supervised;
        while (*link != launch)
            link = &(*link)->next;
        *link = launch->next;
    }
    kp_fd_close(&launch->lifeline);
    kp_fd_close(&launch->pidfd);
    KP_VEC_EACH (fd, &launch->kept)
        close(*fd);
    KP_VEC_FREE(&launch->kept);
    kp_buffer_free(&launch->changes);
}

void kp_launch_free(struct kp_launch *launch)
{
    kp_launch_end(launch);
    free(launch->program);
    free(launch);
}

void kp_launch_abandon_all(void)
{
    for (const struct kp_launch *launch = supervised; launch; launch = launch->next)
        shutdown(launch->lifeline, SHUT_WR);
    for (const struct kp_launch *launch = supervised; launch; launch = launch->next) {
        if (launch->supervisor)
            waitpid(launch->supervisor, NULL, 0);
    }
}
