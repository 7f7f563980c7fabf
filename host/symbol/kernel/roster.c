#include "symbol/kernel/roster.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A line is "NAME SIZE USERS DEPENDENTS STATE ADDRESS".
static void read_line(struct kp_roster *roster, const char *line)
{
    char name[60], size[24], start[24];
    if (sscanf(line, "%59s %23s %*s %*s %*s %23s", name, size, start) != 3)
        return;
    struct kp_roster_entry found = {.start = strtoull(start, NULL, 0),
                                    .first_seen = roster->readings,
                                    .last_seen = roster->readings};
    found.end = found.start + strtoull(size, NULL, 10);
    snprintf(found.owner, sizeof(found.owner), "[%s]", name);
    KP_VEC_EACH (entry, &roster->entries) {
        if (entry->start == found.start && entry->last_seen + 1 == roster->readings &&
            strcmp(entry->owner, found.owner) == 0) {
            entry->last_seen++;
            return;
        }
    }
    KP_VEC_PUSH(&roster->entries, found);
}

void kp_roster_read(struct kp_roster *roster, const char *text)
{
    roster->readings++;
    for (const char *line = text; line; line = strchr(line + 1, '\n')) {
        if (!*line)
            break;
        read_line(roster, line);
    }
    KP_VEC_EACH (entry, &roster->entries)
        roster->departures += entry->last_seen + 1 == roster->readings;
}

bool kp_roster_was_reused(const struct kp_roster *roster, uint64_t address, const char *owner)
{
    // What is no module, such as a trampoline, may have come at any time.
    struct kp_roster_entry present = {.first_seen = UINT64_MAX};
    KP_VEC_EACH (entry, &roster->entries) {
        if (entry->last_seen == roster->readings && strcmp(entry->owner, owner) == 0)
            present = *entry;
    }
    // A size counts data that may lie elsewhere, so two that were loaded at once can seem to
    // overlap.
    KP_VEC_EACH (entry, &roster->entries) {
        bool is_same = entry->start == present.start && strcmp(entry->owner, owner) == 0;
        if (address >= entry->start && address < entry->end && !is_same &&
            entry->last_seen < KP_MIN(present.first_seen, roster->readings))
            return true;
    }
    return false;
}
