#include "perf/events/names.h"

#include <ctype.h>
#include <dirent.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

// Names are compared up to this length when looking for the nearest.
#define COMPARED_LENGTH 96

void kp_names_add(struct kp_names *names, const char *format, ...)
{
    char *name;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&name, format, args);
    va_end(args);
    if (length < 0)
        kp_out_of_memory();
    KP_VEC_PUSH(&names->list, name);
}

bool kp_names_add_folder(struct kp_names *names, int base_fd, const char *path)
{
    struct dirent **entries;
    int count = scandirat(base_fd, path, &entries, NULL, versionsort);
    if (count < 0)
        return false;
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            kp_names_add(names, "%s", entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return true;
}

const char *kp_names_find(const struct kp_names *names, const char *name)
{
    const char *found = NULL;
    KP_VEC_EACH (item, &names->list) {
        if (strcmp(*item, name) == 0)
            return *item;
        if (!found && strcasecmp(*item, name) == 0)
            found = *item;
    }
    return found;
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[COMPARED_LENGTH + 1];
    size_t width = strnlen(b, COMPARED_LENGTH);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < COMPARED_LENGTH; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            bool differs = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]);
            size_t changed = diagonal + differs;
            diagonal = row[j];
            row[j] = KP_MIN(changed, KP_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

const char *kp_names_nearest(const struct kp_names *names, const char *name)
{
    const char *best = NULL;
    size_t least = SIZE_MAX;
    KP_VEC_EACH (item, &names->list) {
        size_t distance = edit_distance(name, *item);
        if (distance < least) {
            best = *item;
            least = distance;
        }
    }
    return best;
}

void kp_names_free(struct kp_names *names)
{
    KP_VEC_EACH (item, &names->list)
        free(*item);
    KP_VEC_FREE(&names->list);
}
