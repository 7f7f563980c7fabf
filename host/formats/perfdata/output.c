#include "formats/perfdata/output.h"

struct kp_perfdata_output *kp_perfdata_output_new(int fd, const char *path, size_t most_events)
{
    struct kp_perfdata_output *output = KP_NEW(struct kp_perfdata_output);
    output->writer = kp_writer_new(fd, path, most_events);
    output->synthesizer = kp_synthesizer_new(output->writer);
    return output;
}

void kp_perfdata_output_free(struct kp_perfdata_output *output)
{
    kp_formats_free(&output->formats);
    kp_counters_free(&output->groups);
    kp_map_free(&output->cgroups);
    kp_synthesizer_free(output->synthesizer);
    kp_writer_free(output->writer);
    free(output);
}
