#include "resolve/last_chains.h"

void kp_last_chains_forget(struct kp_last_chains *chains)
{
    for (size_t i = 0; chains->threads && i < KP_CHAIN_THREADS; i++)
        chains->threads[i].reusable = 0;
    free(chains->queued);
    kp_stack_interner_free(chains->interner);
    *chains = (struct kp_last_chains){.threads = chains->threads};
}

void kp_last_chains_free(struct kp_last_chains *chains)
{
    kp_last_chains_forget(chains);
    for (size_t i = 0; chains->threads && i < KP_CHAIN_THREADS; i++)
        free(chains->threads[i].addresses);
    free(chains->threads);
    chains->threads = NULL;
}
