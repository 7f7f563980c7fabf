#include "symbol/jit/log.h"

#include "base/scan.h"
#include "symbol/spans.h"

#include <sys/stat.h>
#include <unistd.h>

// Bounds on what a process can make us hold.
#define MAX_CODES (1 << 23)
#define MAX_LINES (1 << 25)
#define MAX_MAP_SIZE (1 << 30)
#define MAX_NAME 4096

// Of a longer record only this much is read; the rest is machine code or more lines.
#define WINDOW (1 << 20)

// The format is that of tools/perf/Documentation/jitdump-specification.txt in Linux.
#define DUMP_MAGIC 0x4a695444
#define DUMP_USES_CPU_CLOCK 1

enum {
    RECORD_LOAD = 0,
    RECORD_MOVE = 1,
    RECORD_LINES = 2,
    RECORD_UNWINDING = 4,
};

struct dump_header {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t time, flags;
};

struct record_header {
    uint32_t type, size;
    uint64_t time;
};

struct load_record {
    uint32_t pid, tid;
    uint64_t vma, start, size, index;
};

struct move_record {
    uint32_t pid, tid;
    uint64_t vma, old_start, start, size, index;
};

struct lines_record {
    uint64_t start, count;
};

// An .eh_frame follows, and then its header.
struct unwinding_record {
    uint64_t size, header_size, mapped_size;
};

struct line_entry {
    uint64_t start;
    uint32_t line, discriminator;
};

static bool take(struct kp_scan *scan, void *into, size_t size)
{
    const void *bytes = kp_scan_items(scan, size, 1);
    return bytes && memcpy(into, bytes, size);
}

static const char *take_string(struct kp_jit_log *log, struct kp_scan *scan)
{
    const char *string = kp_scan_string(scan);
    return scan->overrun ? NULL
                         : kp_string_pool_intern(&log->strings, string, strnlen(string, MAX_NAME));
}

static void add_code(struct kp_jit_log *log, struct kp_jit_code code)
{
    if (code.name && code.name[0] && code.start < code.end && log->codes.count < MAX_CODES)
        KP_VEC_PUSH(&log->codes, code);
}

static void sort_codes(struct kp_jit_log *log)
{
    log->revision++;
    KP_VEC_SORT_BY_START(&log->codes);
    uint64_t reach = 0;
    KP_VEC_EACH (code, &log->codes)
        code->reach = reach = KP_MAX(reach, code->end);
}

// "START SIZE name", with the numbers in hexadecimal.
static void add_map_line(struct kp_jit_log *log, const char *line, uint64_t offset)
{
    static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    char *size_text, *name;
    uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
    if (*name != ' ' && *name != '\t')
        return;
    name += strspn(name, " \t");
    size_t length = KP_MIN(strcspn(name, "\r"), MAX_NAME);
    add_code(log, (struct kp_jit_code){.start = start,
                                       .end = start + size,
                                       .loaded_ns = UINT64_MAX,
                                       .order = offset,
                                       .name = kp_string_pool_intern(&log->strings, name, length)});
}

static size_t add_map_lines(struct kp_jit_log *log, char *bytes, size_t size)
{
    char *line = bytes;
    for (char *end; (end = memchr(line, '\n', size - (size_t)(line - bytes))); line = end + 1) {
        *end = '\0';
        add_map_line(log, line, log->read_to + (uint64_t)(line - bytes));
    }
    return line == bytes && size == WINDOW ? size : (size_t)(line - bytes);
}

// Drops the entries from `offset` of a perf map on.
static void rewind_map(struct kp_jit_log *log, uint64_t offset)
{
    size_t kept = 0;
    KP_VEC_EACH (code, &log->codes) {
        if (code->order < offset)
            log->codes.items[kept++] = *code;
    }
    log->codes.count = kept;
    log->read_to = log->map_size = offset;
    log->revision++;
}

void kp_jit_log_forget_map(struct kp_jit_log *log)
{
    rewind_map(log, 0);
}

void kp_jit_log_read_map(struct kp_jit_log *log, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || (uint64_t)status.st_size == log->map_size)
        return;
    rewind_map(log, (uint64_t)status.st_size < log->map_size ? 0 : log->read_to);
    KP_AUTO_FREE char *bytes = kp_realloc(NULL, WINDOW + 1, 1);
    ssize_t size = 0;
    for (size_t taken = 1; taken > 0 && log->read_to < MAX_MAP_SIZE; log->read_to += taken) {
        size = pread(fd, bytes, WINDOW, (off_t)log->read_to);
        taken = size > 0 ? add_map_lines(log, bytes, (size_t)size) : 0;
    }
    bool is_at_end = size >= 0 && log->read_to < MAX_MAP_SIZE;
    log->map_size = is_at_end ? log->read_to + (uint64_t)size : (uint64_t)status.st_size;
    // The last line need not end in a line feed, but a buffer's end would cut its name short.
    if (is_at_end && !kp_jit_map_may_be_buffered(log->map_size)) {
        bytes[size] = '\0';
        add_map_line(log, bytes, log->read_to);
    }
    sort_codes(log);
}

static void add_lines(struct kp_jit_log *log, struct kp_scan *scan)
{
    struct lines_record record;
    if (!take(scan, &record, sizeof record))
        return;
    size_t first = log->lines.count;
    struct line_entry entry;
    for (uint64_t i = 0; i < record.count && log->lines.count < MAX_LINES; i++) {
        const char *file = take(scan, &entry, sizeof entry) ? take_string(log, scan) : NULL;
        if (!file)
            break;
        // This name stands for the one before.
        if (strcmp(file, "\xff") == 0 && i > 0)
            file = log->lines.items[log->lines.count - 1].file;
        KP_VEC_PUSH(&log->lines, (struct kp_jit_line){entry.start, file, entry.line});
    }
    log->announced.line_base = record.start;
    log->announced.first_line = (uint32_t)first;
    log->announced.line_count = (uint32_t)(log->lines.count - first);
}

// It is about the next code that is loaded. `position` is that of the record's body.
static void add_unwinding(struct kp_jit_log *log, struct kp_scan *scan, uint64_t position)
{
    struct unwinding_record record;
    if (!take(scan, &record, sizeof record) || record.size > kp_scan_left(scan) ||
        record.header_size >= record.size)
        return;
    log->announced.eh_frame = position + sizeof record;
    log->announced.eh_frame_size = (uint32_t)(record.size - record.header_size);
    log->has_eh_frames = true;
}

static void add_record(struct kp_jit_log *log, const struct record_header *header,
                       struct kp_scan scan, uint64_t position, struct kp_map *by_start)
{
    struct load_record load;
    struct move_record move;
    struct kp_jit_code code = {0};
    if (header->type == RECORD_LINES) {
        add_lines(log, &scan);
    } else if (header->type == RECORD_UNWINDING) {
        add_unwinding(log, &scan, position);
    } else if (header->type == RECORD_LOAD && take(&scan, &load, sizeof load)) {
        code = log->announced;
        if (code.line_base != load.start)
            code.line_count = 0;
        log->announced = (struct kp_jit_code){0};
        code.start = load.start;
        code.end = load.start + load.size;
        code.name = take_string(log, &scan);
    } else if (header->type == RECORD_MOVE && take(&scan, &move, sizeof move)) {
        const struct kp_map_entry *moved = kp_map_find(by_start, move.old_start);
        if (moved)
            code = log->codes.items[moved->number];
        code.start = move.start;
        code.end = move.start + move.size;
    }
    code.loaded_ns = log->is_timed ? header->time - (uint64_t)log->clock_offset_ns : UINT64_MAX;
    code.earliest_ns = log->is_timed ? code.loaded_ns - 1 : 0;
    size_t place = code.order = log->codes.count;
    add_code(log, code);
    if (log->codes.count > place)
        kp_map_put(by_start, code.start)->number = place;
}

// Returns how many bytes of the file its records took, of `left` from `bytes` on.
static uint64_t add_records(struct kp_jit_log *log, const char *bytes, size_t size, uint64_t left,
                            struct kp_map *by_start)
{
    uint64_t at = 0;
    struct record_header header;
    for (; at + sizeof header <= size; at += header.size) {
        memcpy(&header, bytes + at, sizeof header);
        log->is_damaged = header.size < sizeof header;
        if (log->is_damaged || at + header.size > left || (at > 0 && at + header.size > size))
            break;
        struct kp_scan body = {bytes + at + sizeof header, bytes + KP_MIN(at + header.size, size),
                               false};
        add_record(log, &header, body, log->read_to + at + sizeof header, by_start);
    }
    return at;
}

uint64_t kp_jit_dump_first_time(int fd)
{
    struct dump_header header;
    struct record_header first;
    bool has_first = pread(fd, &header, sizeof header, 0) == sizeof header &&
                     pread(fd, &first, sizeof first, header.size) == sizeof first;
    return has_first ? first.time : 0;
}

void kp_jit_log_read_dump(struct kp_jit_log *log, int fd)
{
    struct dump_header header;
    if (log->read_to == 0 && pread(fd, &header, sizeof header, 0) == sizeof header) {
        log->is_damaged = header.magic != DUMP_MAGIC || header.size < sizeof header;
        log->is_timed = !(header.flags & DUMP_USES_CPU_CLOCK);
        log->read_to = header.size;
    }
    struct stat status;
    if (log->is_damaged || log->read_to == 0 || fstat(fd, &status) != 0 ||
        (uint64_t)status.st_size <= log->read_to)
        return;

    // The place in `codes` of the last one written for each start, which a move refers to.
    struct kp_map by_start = {0};
    for (size_t i = 0; i < log->codes.count; i++) {
        struct kp_map_entry *entry = kp_map_put(&by_start, log->codes.items[i].start);
        const struct kp_jit_code *other = &log->codes.items[entry->number];
        if (other->start != entry->key || other->order < log->codes.items[i].order)
            entry->number = i;
    }
    KP_AUTO_FREE char *bytes = kp_realloc(NULL, WINDOW, 1);
    uint64_t end = (uint64_t)status.st_size;
    for (uint64_t taken = 1; taken > 0 && log->read_to < end; log->read_to += taken) {
        ssize_t size = pread(fd, bytes, WINDOW, (off_t)log->read_to);
        taken = size > 0 ? add_records(log, bytes, (size_t)size, end - log->read_to, &by_start) : 0;
    }
    kp_map_free(&by_start);
    sort_codes(log);
}

const struct kp_jit_code *kp_jit_log_at(const struct kp_jit_log *log, uint64_t address,
                                        uint64_t from_ns, uint64_t to_ns)
{
    const struct kp_jit_code *standing = NULL, *newcomer = NULL;
    for (size_t i = KP_VEC_COUNT_UP_TO(&log->codes, address);
         i-- > 0 && log->codes.items[i].reach > address;) {
        const struct kp_jit_code *code = &log->codes.items[i];
        if (code->end <= address || (code->loaded_ns > from_ns && code->earliest_ns >= to_ns))
            continue;
        if (code->loaded_ns <= from_ns) {
            if (!standing || code->order > standing->order)
                standing = code;
        } else if (newcomer && newcomer->name != code->name) {
            return NULL;
        } else {
            newcomer = code;
        }
    }
    if (standing && newcomer && standing->name != newcomer->name)
        return NULL;
    return newcomer ? newcomer : standing;
}

const struct kp_jit_line *kp_jit_log_line(const struct kp_jit_log *log,
                                          const struct kp_jit_code *code, uint64_t address)
{
    if (code->line_count == 0)
        return NULL;
    const struct kp_jit_line *lines = log->lines.items + code->first_line;
    size_t count = kp_count_up_to(lines, code->line_count, sizeof *lines,
                                  address - code->start + code->line_base);
    return count > 0 ? &lines[count - 1] : NULL;
}

void kp_jit_log_free(struct kp_jit_log *log)
{
    KP_VEC_FREE(&log->codes);
    KP_VEC_FREE(&log->lines);
    kp_string_pool_free(&log->strings);
}
