#include "perf/events/names.h"

#include "base/spelling.h"

#include <dirent.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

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

bool kp_names_add_directory(struct kp_names *names, int base_fd, const char *path)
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

bool kp_names_advise(const struct kp_names *names, const char *name, const char *remedy,
                     struct kp_error *err)
{
    const char *best = NULL;
    double least = INFINITY;
    KP_VEC_EACH (item, &names->list) {
        double distance = kp_spelling_distance(name, *item);
        if (distance < least) {
            best = *item;
            least = distance;
        }
    }
    return best ? kp_error_advise(err, "did you mean \"%s\"? %s", best, remedy)
                : kp_error_advise(err, "%s", remedy);
}

void kp_names_free(struct kp_names *names)
{
    KP_VEC_EACH (item, &names->list)
        free(*item);
    KP_VEC_FREE(&names->list);
}
