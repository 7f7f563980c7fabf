#include "script/signals.h"

#include "base/clock.h"
#include "process/launch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

// timeout(1) and sudo deliver one request twice: to the process, and to its group.
#define ECHO_NS (50 * KP_NS_PER_MS)

static _Atomic uint64_t interrupted_ns;
static _Atomic bool terminated;
static int wake_fd = -1;

static _Noreturn void end_at_once(int signal)
{
    kp_launch_abandon_all();
    _exit(128 + signal);
}

static void on_interrupt(int signal)
{
    int saved = errno;
    uint64_t now_ns = kp_now_ns();
    terminated = terminated || signal == SIGTERM;
    if (!interrupted_ns) {
        interrupted_ns = now_ns;
        eventfd_write(wake_fd, 1);
    } else if (now_ns - interrupted_ns > ECHO_NS) {
        end_at_once(signal);
    }
    errno = saved;
}

// When the reader of the results has gone, as after `| head`, there is nothing left to do.
// Any other broken pipe is an EPIPE for whoever wrote to it.
static void on_broken_pipe(int signal)
{
    int saved = errno;
    struct pollfd output = {.fd = STDOUT_FILENO};
    if (poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP)))
        end_at_once(signal);
    errno = saved;
}

// Unlike SIG_IGN, this is not passed on to launched commands.
static void ignore(int signal)
{
    (void)signal;
}

static void handle(int signal, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(signal, &action, NULL);
}

bool kp_signals_catch(struct kp_error *err)
{
    wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return kp_fail_errno(err, errno, "cannot watch for Ctrl-C");
    handle(SIGINT, on_interrupt);
    handle(SIGTERM, on_interrupt);
    handle(SIGPIPE, on_broken_pipe);
    handle(SIGXFSZ, ignore);
    handle(SIGCHLD, SIG_DFL);
    return true;
}

uint64_t kp_signals_interrupted_ns(void)
{
    return interrupted_ns;
}

bool kp_signals_forget(void)
{
    if (terminated)
        return false;
    eventfd_read(wake_fd, &(eventfd_t){0});
    interrupted_ns = 0;
    return true;
}

int kp_signals_fd(void)
{
    return wake_fd;
}
