#include "base/embedded.h"

#include <string.h>

const struct kp_embedded *kp_embedded_find(const struct kp_embedded *files, const char *name)
{
    for (; files->name; files++) {
        if (strcmp(files->name, name) == 0)
            return files;
    }
    return NULL;
}
