#include "perf/streams.h"

struct memo {
    pid_t tid; // 0 if it outlasts any thread
    size_t count;
    uint64_t words[];
};

static struct memo *memo_for(struct kp_map *map, uint64_t key, pid_t tid, size_t count)
{
    struct kp_map_entry *entry = kp_map_put(map, key);
    struct memo *memo = entry->pointer;
    if (!memo || memo->count != count) {
        free(memo);
        memo = entry->pointer = kp_alloc(1, sizeof(*memo) + count * sizeof(uint64_t));
        memo->count = count;
    }
    memo->tid = tid;
    return memo;
}

bool kp_streams_owns(struct kp_streams *streams, const struct kp_sample *sample,
                     const struct kp_thread *thread)
{
    enum {
        OWNER,
        SINCE,
        WORDS
    };
    uint64_t key = (uint64_t)sample->tid << 32 | sample->cpu;
    uint64_t *words = memo_for(&streams->owners, key, sample->tid, WORDS)->words;
    // A later thread of the same id may not have the same events.
    if (!words[OWNER] || words[SINCE] != thread->since_ns) {
        words[OWNER] = sample->id;
        words[SINCE] = thread->since_ns;
    }
    return words[OWNER] == sample->id;
}

void kp_streams_changes(struct kp_streams *streams, const struct kp_sample *sample, bool per_thread,
                        uint64_t *changes)
{
    const struct kp_values *values = &sample->values;
    pid_t tid = per_thread ? sample->tid : 0;
    uint64_t *last = memo_for(&streams->totals, sample->stream_id, tid, values->count)->words;
    for (size_t i = 0; i < values->count; i++) {
        uint64_t total = values->first[i * values->stride];
        changes[i] = total - last[i];
        last[i] = total;
    }
}

// Without a model it keeps none.
static bool keep_memo(struct kp_map_entry *entry, void *model)
{
    struct memo *memo = entry->pointer;
    bool keep = model && (memo->tid == 0 || kp_model_remembers(model, memo->tid));
    if (!keep)
        free(memo);
    return keep;
}

void kp_streams_forget(struct kp_streams *streams, struct kp_model *model)
{
    kp_map_filter(&streams->owners, keep_memo, model);
    kp_map_filter(&streams->totals, keep_memo, model);
}

void kp_streams_free(struct kp_streams *streams)
{
    kp_streams_forget(streams, NULL);
    kp_map_free(&streams->owners);
    kp_map_free(&streams->totals);
}
