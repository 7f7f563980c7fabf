// Serves queries whose texts, results and lengths are known. Usage: queries [hang]
// flags: -O2 -g
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <unistd.h>

#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif

static volatile int sink;

// Gives the square of `level`, after a call for each lower one.
FUNCTION int nest(int level)
{
    if (level > 0)
        sink = nest(level - 1);
    return level * level;
}

FUNCTION int answer(const char *text, int id)
{
    DTRACE_PROBE1(postgresql, query__start, text);
    if (text && strstr(text, "orders"))
        usleep(60000);
    if (text && strcmp(text, "hang") == 0) {
        puts("hanging");
        fflush(stdout);
        pause();
    }
    DTRACE_PROBE1(postgresql, query__done, id);
    return -id;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return answer(argv[1], 0);
    for (int id = 1; id <= 20; id++) {
        char text[64];
        snprintf(text, sizeof(text), "SELECT * FROM %s WHERE id = %d", id % 10 ? "users" : "orders",
                 id);
        sink = answer(id == 7 ? NULL : text, id);
    }
    sink = nest(3);
    return 0;
}
