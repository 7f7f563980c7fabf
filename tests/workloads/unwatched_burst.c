// unwatched_burst PID COUNT: stops that process, makes so many calls of getppid under a frame of
// 48 KiB, and lets the process go on.
//
// flags: -O2 -fomit-frame-pointer
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void stop(pid_t pid)
{
    char path[32], state = 0;
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    kill(pid, SIGSTOP);
    for (FILE *stat; state != 'T' && (stat = fopen(path, "r")); fclose(stat)) {
        if (fscanf(stat, "%*s %*s %c", &state) != 1 || state != 'T')
            usleep(1000);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    char room[48 << 10];
    __asm__ volatile("" : : "r"(memset(room, 0, sizeof(room))) : "memory");
    pid_t watcher = (pid_t)strtol(argv[1], NULL, 10);
    stop(watcher);
    for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
        getppid();
    return kill(watcher, SIGCONT);
}
