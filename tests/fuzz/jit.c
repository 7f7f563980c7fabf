// A perf map or a jitdump, read when half of it is there and again when all is.
#include "base/sysfs.h"
#include "fuzz.h"
#include "symbol/jit/log.h"

#include <fcntl.h>

static void look_up(const struct kp_jit_log *log, uint64_t address, uint64_t time_ns)
{
    const struct kp_jit_code *code = kp_jit_log_at(log, address, time_ns, time_ns);
    if (!code)
        return;
    REQUIRE(code->start <= address && address < code->end);
    fuzz_read_text(code->name);
    const struct kp_jit_line *line = kp_jit_log_line(log, code, address);
    fuzz_read_text(line ? line->file : NULL);
}

static void follow(void (*take_in)(struct kp_jit_log *, int), const uint8_t *data, size_t size)
{
    struct kp_jit_log log = {0};
    KP_AUTO_CLOSE int fd = open(fuzz_file(data, size / 2), O_RDONLY);
    take_in(&log, fd);
    fuzz_file(data, size);
    take_in(&log, fd);
    KP_VEC_EACH (code, &log.codes) {
        look_up(&log, code->start, code->loaded_ns);
        look_up(&log, code->end - 1, UINT64_MAX);
    }
    kp_jit_log_free(&log);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    follow(kp_jit_log_read_map, data, size);
    follow(kp_jit_log_read_dump, data, size);
    return 0;
}
