// The baseline's `send_stack` for generated programs, which needs relocation: it has maps. The
// host loads this object so that libbpf does that, and takes the instructions that follow `link`'s
// own.
#include "library.h"

#if KP_BASELINE
#include "take_stack.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

const volatile bool never;

static __noinline __u64 send_stack(void *context, void *ring, struct kp_ring_state *state,
                                   const struct kp_scope_state *scope,
                                   struct kp_stack_request *request)
{
    kp_skip_own_frame(request);
    return state->enabled && kp_send_stack(context, ring, state, scope, request, NULL);
}

// The compiler can assume nothing of the arguments, and the verifier has nothing to follow.
SEC("raw_tp")
int link(void *volatile *arguments)
{
    return never &&
           send_stack(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]);
}
#endif
