// as_nobody PROGRAM ARG...: runs a program without privileges.
#include <grp.h>
#include <stdio.h>
#include <unistd.h>

enum {
    NOBODY = 65534
};

int main(int argc, char **argv)
{
    if (argc > 1 && setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0 &&
        chdir("/") == 0)
        execvp(argv[1], argv + 1);
    perror("as_nobody");
    return 127;
}
