#include "perf/events/tracepoint_ids.h"

#include "base/sysfs.h"
#include "perf/events/tracefs.h"

#include <fcntl.h>
#include <unistd.h>

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static void visit_system(int events, const char *system, kp_tracepoint_visitor *visit,
                         void *context)
{
    KP_AUTO_CLOSE int directory = openat(events, system, DIRECTORY_FLAGS);
    if (directory < 0)
        return;
    KP_AUTO_NAMES struct kp_names names = {0};
    kp_names_add_directory(&names, directory, ".");
    KP_VEC_EACH (name, &names.list) {
        KP_AUTO_FREE char *path = kp_format("%s/id", *name);
        KP_AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
        char text[24] = "";
        if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0)
            visit(context, system, *name, strtoull(text, NULL, 10));
    }
}

void kp_tracepoint_visit_ids(kp_tracepoint_visitor *visit, void *context)
{
    KP_AUTO_CLOSE int tracefs = kp_tracefs_open();
    KP_AUTO_CLOSE int events = tracefs < 0 ? -1 : openat(tracefs, "events", DIRECTORY_FLAGS);
    if (events < 0)
        return;
    KP_AUTO_NAMES struct kp_names systems = {0};
    kp_names_add_directory(&systems, events, ".");
    KP_VEC_EACH (system, &systems.list) {
        if (strcmp(*system, KP_OWN_TRACEPOINTS) != 0)
            visit_system(events, *system, visit, context);
    }
}
