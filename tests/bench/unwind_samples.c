// unwind_samples PERF.DATA: unwinds what `perf record --call-graph dwarf` took of one program on
// this machine, so that both unwinders can be given the very same samples. It prints a line for
// each: the time, "whole" or "cut", and the address of each frame's instruction.
#include "base/clock.h"
#include "base/memory.h"
#include "perf/parse.h"
#include "symbol/loader/opener.h"
#include "unwind/unwind.h"

#include <inttypes.h>
#include <stdio.h>

struct file_header {
    uint64_t magic, size, attr_size;
    struct {
        uint64_t offset, size;
    } attrs, data;
};

struct replay {
    struct perf_event_attr attr;
    struct kp_opener *opener;
    struct kp_model *model;
    const struct kp_space *space;
};

static bool locate(void *context, uint64_t address, struct kp_code_region *out)
{
    const struct replay *replay = context;
    const struct kp_mapping *mapping = kp_space_find(replay->space, address, UINT64_MAX - 1);
    if (!mapping || !mapping->executable)
        return false;
    *out = (struct kp_code_region){mapping->start, mapping->end, mapping->module, mapping->bias};
    return true;
}

static void follow_mapping(struct replay *replay, const struct perf_event_header *record)
{
    struct kp_change change;
    if (record->type != PERF_RECORD_MMAP2 || !kp_parse_change(&replay->attr, record, &change))
        return;
    struct kp_file *file = kp_opener_catch(replay->opener, &change.mapped);
    kp_model_apply(replay->model, &change, file);
    kp_file_release(file);
}

static void print_sample(struct replay *replay, const struct perf_event_header *record)
{
    static struct kp_unwind_frame frames[KP_UNWIND_MAX_FRAMES];
    struct kp_sample sample;
    if (record->type != PERF_RECORD_SAMPLE || !kp_parse_sample(&replay->attr, record, &sample))
        return;
    replay->space = kp_model_space(replay->model, sample.pid, sample.time_ns);
    struct kp_unwind_input input = {
        .arch = KP_ARCH_HOST,
        .register_abi = sample.regs_abi,
        .register_mask = replay->attr.sample_regs_user,
        .registers = sample.regs,
        .dump = sample.dump.data,
        .dump_size = sample.dump.size,
        .dump_limit = sample.dump_capacity,
        .locate = locate,
        .context = replay,
    };
    struct kp_unwind_result result = kp_unwind(&input, frames, KP_COUNT(frames));
    printf("%" PRIu64 " %s", sample.time_ns, result.end == KP_UNWIND_WHOLE ? "whole" : "cut");
    for (const struct kp_unwind_frame *frame = frames; frame < frames + result.count; frame++)
        printf(" %" PRIx64, frame->ip - !!(frame->location.flags & KP_LOCATION_RETURN));
    putchar('\n');
}

static bool read_at(FILE *file, uint64_t offset, void *bytes, size_t size)
{
    return fseeko(file, (off_t)offset, SEEK_SET) == 0 && fread(bytes, 1, size, file) == size;
}

static bool visit_records(FILE *file, const struct file_header *header, struct replay *replay,
                          void (*visit)(struct replay *, const struct perf_event_header *))
{
    KP_AUTO_FREE struct perf_event_header *record = kp_alloc(UINT16_MAX, 1);
    for (uint64_t done = 0; done < header->data.size; done += record->size) {
        uint64_t offset = header->data.offset + done;
        if (!read_at(file, offset, record, sizeof(*record)) || record->size < sizeof(*record) ||
            !read_at(file, offset, record, record->size))
            return false;
        visit(replay, record);
    }
    return true;
}

int main(int argc, char **argv)
{
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) {
        fputs("usage: unwind_samples PERF.DATA\n", stderr);
        return 2;
    }
    struct kp_modules *modules = kp_modules_new_live();
    struct replay replay = {.opener = kp_opener_new(), .model = kp_model_new(modules, false)};
    struct file_header header;
    // The CPUs' records are out of order, so all the mappings are taken first.
    bool ok = read_at(file, 0, &header, sizeof(header)) &&
              read_at(file, header.attrs.offset, &replay.attr, sizeof(replay.attr)) &&
              visit_records(file, &header, &replay, follow_mapping) &&
              visit_records(file, &header, &replay, print_sample);
    if (!ok)
        fprintf(stderr, "unwind_samples: %s is not a whole recording\n", argv[1]);
    kp_model_free(replay.model);
    kp_modules_free(modules);
    kp_opener_free(replay.opener);
    fclose(file);
    return !ok;
}
