// renames NAME...: takes each name in turn, and calls getppid once under it. Then it forks a child
// that makes one more call, without an exec.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        prctl(PR_SET_NAME, argv[i]);
        syscall(SYS_getppid);
    }
    if (fork() == 0)
        syscall(SYS_getppid);
    wait(NULL);
    return 0;
}
