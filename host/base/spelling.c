#include "base/spelling.h"

#include "base/memory.h"

#include <ctype.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

enum {
    COMPARED_LENGTH = 128,
    LEAST_FOR_TWO_EDITS = 6,
    LEAST_TO_BE_HELD = 3,
    ABBREVIATION = 3,
};

struct word {
    char text[COMPARED_LENGTH + 1];
    size_t length;
};

// In lower case, and without an option's dashes, which would make all options look alike.
static struct word word_of(const char *name)
{
    struct word word = {0};
    for (name += strspn(name, "-"); *name && word.length < COMPARED_LENGTH; name++)
        word.text[word.length++] = (char)tolower((unsigned char)*name);
    return word;
}

// The fewest insertions, deletions, changes and swaps of neighbours: optimal string alignment.
static size_t edits(const struct word *a, const struct word *b)
{
    size_t rows[3][COMPARED_LENGTH + 1] = {0};
    for (size_t j = 0; j <= b->length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a->length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b->length; j++) {
            size_t changed = above[j - 1] + (a->text[i - 1] != b->text[j - 1]);
            row[j] = KP_MIN(changed, KP_MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a->text[i - 1] == b->text[j - 2] &&
                a->text[i - 2] == b->text[j - 1])
                row[j] = KP_MIN(row[j], before[j - 2] + 1);
        }
    }
    return rows[a->length % 3][b->length];
}

// Whether `shorter` is `longer` with some of its inner letters left out.
static bool abbreviates(const struct word *shorter, const struct word *longer)
{
    size_t matched = 0;
    for (size_t i = 0; i < longer->length; i++)
        matched += longer->text[i] == shorter->text[matched];
    return matched == shorter->length && shorter->text[0] == longer->text[0] &&
           shorter->text[matched - 1] == longer->text[longer->length - 1];
}

double kp_spelling_distance(const char *name, const char *candidate)
{
    struct word a = word_of(name), b = word_of(candidate);
    const struct word *shorter = a.length < b.length ? &a : &b, *longer = shorter == &a ? &b : &a;
    if (shorter->length == 0 || 2 * longer->length > 5 * shorter->length)
        return INFINITY;

    size_t count = edits(&a, &b);
    if (count <= 1 && count < shorter->length)
        return (double)count;
    if (shorter->length >= LEAST_TO_BE_HELD && strstr(longer->text, shorter->text))
        return 1 + (double)count / COMPARED_LENGTH;
    if (count == 2 && a.length >= LEAST_FOR_TWO_EDITS)
        return 2;
    return abbreviates(shorter, longer) ? ABBREVIATION + (double)count / COMPARED_LENGTH : INFINITY;
}
