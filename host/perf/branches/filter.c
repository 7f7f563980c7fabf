#include "perf/branches/filter.h"

#include <linux/perf_event.h>
#include <string.h>
#include <strings.h>

// By bit.
static const char *const WORDS[] = {
    "u",        "k",         "hv",        "any",      "any_call", "any_ret", "ind_call",
    "abort_tx", "in_tx",     "no_tx",     "cond",     "stack",    "ind_jmp", "call",
    "no_flags", "no_cycles", "save_type", "hw_index", "priv",     "counter",
};

// The bits that choose branches, rather than privilege levels or what is said of each branch.
#define KINDS (PERF_SAMPLE_BRANCH_NO_FLAGS - PERF_SAMPLE_BRANCH_ANY)

bool kp_branch_filter_parse(const char *words, uint64_t *bits, struct kp_error *err)
{
    *bits = 0;
    for (const char *word = words; word;) {
        size_t size = strcspn(word, ","), bit = 0;
        while (bit < KP_COUNT(WORDS) &&
               (strlen(WORDS[bit]) != size || strncasecmp(WORDS[bit], word, size) != 0))
            bit++;
        if (bit == KP_COUNT(WORDS)) {
            KP_AUTO_BUFFER struct kp_buffer known = {0};
            kp_branch_filter_format(UINT64_MAX, &known);
            kp_fail(err, KP_ERROR_USAGE, "unknown branch filter \"%.*s\"", (int)size, word);
            return kp_error_advise(err, "choose from %s", known.bytes);
        }
        *bits |= UINT64_C(1) << bit;
        word = word[size] ? word + size + 1 : NULL;
    }
    if (!(*bits & KINDS))
        *bits |= PERF_SAMPLE_BRANCH_ANY;
    return true;
}

void kp_branch_filter_format(uint64_t bits, struct kp_buffer *words)
{
    for (size_t bit = 0; bit < KP_COUNT(WORDS); bit++) {
        if (bits >> bit & 1)
            kp_buffer_printf(words, "%s%s", words->size ? "," : "", WORDS[bit]);
    }
}

bool kp_branch_filter_keeps_all(const char *words)
{
    uint64_t bits;
    return kp_branch_filter_parse(words, &bits, &(struct kp_error){0}) &&
           (bits & PERF_SAMPLE_BRANCH_ANY) && !(bits & PERF_SAMPLE_BRANCH_CALL_STACK);
}
