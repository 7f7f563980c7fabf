#include "perf/branch_flags.h"

#include <stdlib.h>
#include <string.h>

// The flags are bit fields, which have no address.
#define FLAGS_OFFSET (2 * sizeof(uint64_t))
_Static_assert(sizeof(struct perf_branch_entry) == FLAGS_OFFSET + sizeof(uint64_t), "one word");

enum {
    MOST_DIGITS = 16,
    BRANCHES_AT_ONCE = 32,
};

// Writes a space and the digits, and returns their end. printf would take longer than all the rest
// of reading a sample.
static char *put_word(char *at, uint64_t word)
{
    *at++ = ' ';
    char *end = at + MOST_DIGITS - __builtin_clzll(word | 1) / 4;
    for (char *digit = end; digit > at; word >>= 4)
        *--digit = "0123456789abcdef"[word & 15];
    return end;
}

void kp_branch_flags_format(const struct perf_branch_entry *branches, size_t count,
                            struct kp_buffer *text)
{
    uint64_t in_any = 0;
    text->size = 0;
    for (size_t first = 0; first < count; first += BRANCHES_AT_ONCE) {
        char words[BRANCHES_AT_ONCE * (1 + MOST_DIGITS)], *end = words;
        for (size_t i = first; i < count && i < first + BRANCHES_AT_ONCE; i++) {
            uint64_t word;
            memcpy(&word, (const char *)&branches[i] + FLAGS_OFFSET, sizeof(word));
            end = put_word(end, word);
            in_any |= word;
        }
        const char *start = first ? words : words + 1;
        kp_buffer_append(text, start, (size_t)(end - start));
    }
    if (!in_any)
        text->size = 0;
}

struct perf_branch_entry kp_branch_flags_next(const char **text, uint64_t from, uint64_t to)
{
    char *end;
    uint64_t word = strtoull(*text, &end, 16);
    *text = end;
    struct perf_branch_entry branch = {.from = from, .to = to};
    memcpy((char *)&branch + FLAGS_OFFSET, &word, sizeof(word));
    return branch;
}
