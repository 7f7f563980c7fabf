#include "resolve/last_chains.h"

void kp_last_chains_forget(struct kp_last_chains *chains)
{
    for (size_t i = 0; chains->threads && i < KP_CHAIN_THREADS; i++)
        chains->threads[i].reusable = 0;
    free(chains->returns);
    chains->returns = NULL;
    chains->truncated = 0;
}

void kp_last_chains_free(struct kp_last_chains *chains)
{
    for (size_t i = 0; chains->threads && i < KP_CHAIN_THREADS; i++) {
        free(chains->threads[i].addresses);
        free(chains->threads[i].frames);
        free(chains->threads[i].stacks);
    }
    free(chains->threads);
    free(chains->returns);
    *chains = (struct kp_last_chains){0};
}
