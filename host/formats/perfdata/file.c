#include "formats/perfdata/file.h"

#include "base/console.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

bool kp_perfdata_fail(const struct kp_input *input, uint64_t offset, struct kp_error *err,
                      const char *format, ...)
{
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    kp_fail(err, KP_ERROR_FORMAT, "cannot read %s at offset %" PRIu64 ": %s", input->name, offset,
            cause);
    return kp_error_advise(
        err, "copy or record it again; its first %" PRIu64 " bytes (head -c) may still be read",
        offset);
}

void kp_perfdata_note_cut(struct kp_perfdata *file, const struct kp_perfdata_part *part)
{
    if (file->is_cut)
        return;
    file->is_cut = true;
    if (part->is_unsized)
        kp_warn("%s is truncated: its header has no size, as when perf is killed or still running\n"
                "  the rows that it has are read, without build ids or tracepoint formats",
                part->input->name);
    else
        kp_warn("%s is truncated: it is cut short at offset %" PRIu64 "\n"
                "  the rows that it has are read, but some names may be missing; copy it again",
                part->input->name, part->input->size);
}
