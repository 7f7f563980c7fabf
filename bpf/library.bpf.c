// Functions for generated programs, which append their instructions and call them. The host never
// loads this object. `scope` and `state` are the values of those maps, and `ring` is a map.
#include "ask_stack.h"
#include "goroutine.h"

#define FUNCTION SEC("raw_tp") __u64

FUNCTION has_task(const struct kp_scope_state *scope, const void *task)
{
    return task && kp_scope_has(scope, KP_PEEK(__u32, task, scope->offsets.pid));
}

FUNCTION current_ids(const struct kp_scope_state *scope)
{
    return kp_current_ids(scope);
}

FUNCTION task_ids(const struct kp_scope_state *scope, const void *task)
{
    return kp_task_ids(scope, task);
}

#if !KP_BASELINE
// `taker` is a map. The stack's token is that of kp_stack_token.
FUNCTION send_stack(void *context, void *taker, struct kp_ring_state *state,
                    const struct kp_scope_state *scope, const struct kp_stack_request *request)
{
    if (state->enabled)
        kp_ask_taker(context, taker, state, request);
    return 0;
}
#endif

// Fills in the head of a row but for `missing`, `time_ns`, `comm` and `stack`, and sends it.
FUNCTION send_row(const struct kp_scope_state *scope, void *ring, struct kp_ring_state *state,
                  struct kp_row *row, __u64 size)
{
    if (!state->enabled)
        return 0;
    row->kind = KP_RECORD_ROW;
    row->unfinished = false;
    row->dur_ns = 0;
    kp_row_place(scope, row);
    row->goroutine = kp_current_goroutine(state);
    kp_ring_send(ring, state, row, size);
    return 0;
}
