#include "sources/sample/decoder.h"

#include "base/clock.h"
#include "bpf/walker.h"
#include "perf/open.h"
#include "sources/sample/raw_stack.h"

#define FORGET_EVERY_NS (5 * KP_NS_PER_S)

static void give_stack(struct kp_sample_decoder *decoder, struct kp_sample *sample,
                       struct kp_parsed_stack *stack)
{
    stack->raw.time_ns = sample->time_ns;
    stack->raw.ip = sample->ip;
    stack->raw.mode = kp_sample_mode(sample);
    sample->stack = &stack->raw;
    decoder->dumps += stack->raw.dump != NULL;
}

// Points the sample to its stack, in `stack`. False if that was dropped, and the sample is lost.
static bool find_stack(struct kp_sample_decoder *decoder, struct kp_sample *sample,
                       struct kp_parsed_stack *stack)
{
    const struct kp_ring_entry *entry = kp_stack_queue_take(&decoder->stacks, sample);
    if (!entry && decoder->program->ring.drops_stacks) {
        decoder->dropped_with_stacks++;
        return false;
    }
    // A thread that was born while its parent's event got the program has none.
    if (!entry || !kp_walker_parse((const void *)(entry + 1), entry->size, stack))
        stack->raw = (struct kp_raw_stack){.pid = sample->pid,
                                           .tid = sample->tid,
                                           .time_ns = sample->time_ns,
                                           .user = {&sample->ip, 1},
                                           .user_is_cut = true};
    // Late in an exit, only the program still knows them.
    if (sample->tid <= 0 && stack->raw.tid > 0) {
        sample->pid = stack->raw.pid;
        sample->tid = stack->raw.tid;
    }
    give_stack(decoder, sample, stack);
    return true;
}

// For a tracepoint's sample, which has its own kernel frames and is worth keeping without the rest.
static void find_user_stack(struct kp_sample_decoder *decoder, struct kp_sample *sample,
                            struct kp_parsed_stack *stack)
{
    struct kp_raw_stack own;
    kp_sample_raw_stack(&decoder->group->layout, sample, &own, &stack->dump);
    stack->raw = own;
    if (sample->regs_abi != PERF_SAMPLE_REGS_ABI_NONE) {
        const uint64_t *sp = &sample->regs[0], *pc = &sample->regs[1];
        const struct kp_ring_entry *entry =
            kp_stack_queue_next(&decoder->stacks, sample, kp_mix(*pc, *sp));
        if (entry && kp_walker_parse((const void *)(entry + 1), entry->size, stack)) {
            stack->raw.kernel = own.kernel;
        } else {
            // A task's events also get the samples of others that wake it.
            decoder->lost_stacks += decoder->target->kind != KP_TARGET_TASKS ||
                                    kp_sideband_includes(decoder->resolver->sideband.sideband,
                                                         sample->tid, sample->time_ns);
            stack->raw.user = (struct kp_addresses){pc, 1};
            stack->raw.user_is_cut = true;
        }
    }
    give_stack(decoder, sample, stack);
}

// After a sample that took longer than a period, some kernels skip a clock's next ticks. They count
// those as lost, and add their time to the period of the sample that follows. A row has a whole
// number of the periods that were asked for, though its CPU's clock is detuned.
static void count_ticks(struct kp_sample_decoder *decoder, struct kp_sample *sample)
{
    uint64_t tick_ns = kp_sample_tick_ns(&decoder->group->layout);
    uint64_t ticks = KP_MAX((sample->period + tick_ns / 2) / tick_ns, 1);
    decoder->skipped_ticks += ticks - 1;
    sample->period = ticks * tick_ns;
}

static void add_sample(struct kp_sample_decoder *decoder, struct kp_sample *sample)
{
    if (decoder->source->end_ns && sample->time_ns > decoder->source->end_ns)
        return;
    if (decoder->fanout->is_widened &&
        !kp_sideband_includes(decoder->resolver->sideband.sideband, sample->tid, sample->time_ns))
        return;
    const struct kp_thread *thread =
        kp_model_thread(decoder->resolver->model, sample->pid, sample->tid, sample->time_ns);
    if (decoder->fanout->may_overlap && !kp_streams_owns(&decoder->streams, sample, thread))
        return;
    if (!decoder->changes)
        decoder->changes = kp_alloc(decoder->group->events.count, sizeof(*decoder->changes));
    if (decoder->group->events.count > 1)
        kp_streams_changes(&decoder->streams, sample, decoder->target->kind == KP_TARGET_TASKS,
                           decoder->changes);
    if (kp_perf_is_clock(&decoder->group->layout) && !decoder->fanout->is_on_tasks)
        count_ticks(decoder, sample);
    kp_rows_add(decoder->rows, decoder->event, decoder->resolver, sample, thread,
                decoder->changes + 1);
}

static void decode_sample(struct kp_sample_decoder *decoder, const struct perf_event_header *record)
{
    struct kp_sample sample;
    bool reads = decoder->group->events.count > 1;
    if (!kp_parse_sample(&decoder->group->layout, record, &sample) ||
        (reads && sample.values.count != decoder->group->events.count)) {
        decoder->lost_otherwise++;
        return;
    }
    decoder->sampled += sample.period;
    struct kp_parsed_stack stack;
    if (decoder->program->plan.raw_tracepoint)
        find_user_stack(decoder, &sample, &stack);
    else if (decoder->program->plan.walks && !find_stack(decoder, &sample, &stack))
        return;
    add_sample(decoder, &sample);
}

// For a stack record that stands in for perf's.
static void decode_sent_sample(void *context, struct kp_row *head, size_t size)
{
    struct kp_sample_decoder *decoder = context;
    const struct kp_stack_record *record = (const void *)head;
    const struct perf_event_attr *attr = &decoder->group->layout;
    struct kp_parsed_stack stack;
    if (!kp_walker_parse(head, size, &stack)) {
        decoder->lost_otherwise++;
        return;
    }
    struct kp_sample sample = {
        .cpu_mode =
            kp_is_kernel_address(record->ip) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
        .ip = record->ip,
        .pid = (pid_t)head->pid,
        .tid = (pid_t)head->tid,
        .time_ns = head->time_ns,
        .cpu = head->cpu,
        .period = attr->sample_type & PERF_SAMPLE_PERIOD ? record->period : attr->sample_period,
    };
    give_stack(decoder, &sample, &stack);
    add_sample(decoder, &sample);
}

void kp_sample_decode(struct kp_sample_decoder *decoder, struct kp_chunks *chunks,
                      uint64_t watermark_ns)
{
    struct kp_chunks stacks = kp_stack_chunks_take(chunks);
    if (decoder->program->plan.sends_samples)
        kp_ring_decode(&stacks, &decoder->held_back, watermark_ns, decode_sent_sample, decoder);
    else
        kp_stack_queue_add(&decoder->stacks, &stacks);
    kp_merge_add(&decoder->merge, chunks);
    const struct perf_event_header *record;
    while ((record = kp_merge_next(&decoder->merge, watermark_ns))) {
        if (record->type == PERF_RECORD_SAMPLE)
            decode_sample(decoder, record);
        else if (record->type == PERF_RECORD_LOST_SAMPLES)
            decoder->lost_otherwise += kp_parse_lost(record);
        else if (record->type == PERF_RECORD_THROTTLE)
            decoder->throttled++;
    }

    kp_stack_queue_forget(&decoder->stacks, watermark_ns);
    if (watermark_ns > decoder->forgotten_ns + FORGET_EVERY_NS) {
        kp_streams_forget(&decoder->streams, decoder->resolver->model);
        decoder->forgotten_ns = watermark_ns;
    }
}

void kp_sample_decoder_discard(struct kp_sample_decoder *decoder)
{
    kp_merge_clear(&decoder->merge);
    kp_stack_queue_clear(&decoder->stacks);
    kp_buffer_free(&decoder->held_back);
}

void kp_sample_decoder_finish(struct kp_sample_decoder *decoder)
{
    kp_sample_decoder_discard(decoder);
    kp_streams_free(&decoder->streams);
    free(decoder->changes);
    decoder->changes = NULL;
}
