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

// A script that never looks for the run's end would print into a closed pipe for ever. It is ended
// once it has done so for this long, with no pause in which it could have been saving files.
#define FUTILE_NS (3 * KP_NS_PER_S)
#define PAUSE_NS (500 * KP_NS_PER_MS)

static _Atomic uint64_t interrupted_ns;
static _Atomic uint64_t signalled_ns; // of the first SIGINT or SIGTERM
static _Atomic uint64_t futile_since_ns, last_futile_ns;
static _Atomic bool terminated;
static int wake_fd = -1;

static _Noreturn void end_at_once(int signal)
{
    kp_launch_abandon_all();
    _exit(128 + signal);
}

static void end_run(bool for_good)
{
    terminated = terminated || for_good;
    if (!interrupted_ns) {
        interrupted_ns = kp_now_ns();
        eventfd_write(wake_fd, 1);
    }
}

static void on_interrupt(int signal)
{
    int saved = errno;
    if (!signalled_ns)
        signalled_ns = kp_now_ns();
    else if (kp_now_ns() - signalled_ns > ECHO_NS)
        end_at_once(signal);
    end_run(signal == SIGTERM);
    errno = saved;
}

static void on_hangup(int signal)
{
    (void)signal;
    int saved = errno;
    end_run(true);
    errno = saved;
}

bool kp_signals_check_reader(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    if (poll(&output, 1, 0) != 1 || !(output.revents & (POLLERR | POLLHUP)))
        return true;
    end_run(true);
    uint64_t now_ns = kp_now_ns();
    if (!futile_since_ns || now_ns - last_futile_ns > PAUSE_NS)
        futile_since_ns = now_ns;
    last_futile_ns = now_ns;
    if (now_ns - futile_since_ns > FUTILE_NS)
        end_at_once(SIGPIPE);
    return false;
}

bool kp_signals_reader_left(void)
{
    return futile_since_ns != 0;
}

// Any broken pipe but standard output is just an EPIPE for whoever wrote to it.
static void on_broken_pipe(int signal)
{
    (void)signal;
    int saved = errno;
    kp_signals_check_reader();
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
    // nohup(1) has it ignored, and the launched command must inherit that.
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        handle(SIGHUP, on_hangup);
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
    signalled_ns = 0;
    return true;
}

int kp_signals_fd(void)
{
    return wake_fd;
}
