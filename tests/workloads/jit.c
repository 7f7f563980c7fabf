// jit map|flush|file|dump|none NAME...: for each name in turn, announces a function at one and the
// same address and spends 150 ms of CPU time in it. A dump goes to the working directory. It and a
// map are buffered until the end, as many JITs buffer theirs, except with `flush`. With `file` the
// code lies in the file "code.bin", and the map's line has no line feed.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// Counts its argument down to 0.
#ifdef __aarch64__
static const uint32_t CODE[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#else
static const uint8_t CODE[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#endif

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void write_record(FILE *dump, uint32_t type, const uint64_t *words, size_t size,
                         const char *text, size_t code_size)
{
    uint64_t header[] = {type | (16 + size + strlen(text) + 1 + code_size) << 32, now_ns()};
    fwrite(header, sizeof header, 1, dump);
    fwrite(words, size, 1, dump);
    fwrite(text, strlen(text) + 1, 1, dump);
    fwrite(CODE, code_size, 1, dump);
}

static void dump_function(FILE *dump, uint64_t start, const char *name, uint64_t number)
{
    uint64_t lines[] = {start, 1, start, 10 * number};
    write_record(dump, 2, lines, sizeof lines, "script.js", 0);
    uint64_t load[] = {(uint64_t)getpid() * 0x100000001, start, start, sizeof CODE, number};
    write_record(dump, 0, load, sizeof load, name, sizeof CODE);
}

int main(int argc, char **argv)
{
    int is_dump = strcmp(argv[1], "dump") == 0;
    char path[64];
    snprintf(path, sizeof path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    FILE *log = fopen(strcmp(argv[1], "none") == 0 ? "/dev/null" : path, "w+");
    if (!log)
        return 1;
    if (is_dump) {
        uint32_t header[10] = {0x4a695444, 1, sizeof header, 0, 0, (uint32_t)getpid()};
        fwrite(header, sizeof header, 1, log);
        if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(log), 0) == MAP_FAILED)
            return 1;
    }
    FILE *file = strcmp(argv[1], "file") == 0 ? fopen("code.bin", "w+") : NULL;
    if (file && ftruncate(fileno(file), 4096) != 0)
        return 1;
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | (file ? 0 : MAP_ANONYMOUS), file ? fileno(file) : -1, 0);
    if (code == MAP_FAILED)
        return 1;
    memcpy(code, CODE, sizeof CODE);
    __builtin___clear_cache(code, code + sizeof CODE);
    for (int i = 2; i < argc; i++) {
        if (is_dump)
            dump_function(log, (uintptr_t)code, argv[i], (uint64_t)i - 1);
        else
            fprintf(log, "%lx %zx %s%s", (unsigned long)code, sizeof CODE, argv[i],
                    file ? "" : "\n");
        if (strcmp(argv[1], "flush") == 0)
            fflush(log);
        for (clock_t end = clock() + 150000; clock() < end;)
            ((void (*)(long))code)(500000);
    }
    return fclose(log) != 0;
}
