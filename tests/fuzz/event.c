// An event's spec, on the made-up machine in KPERF_SYSROOT.
#include "perf/events/event.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KP_AUTO_FREE char *spec = kp_format("%.*s", (int)size, (const char *)data);
    struct kp_error err = {0};
    struct kp_event *event = kp_event_parse(spec, &err);
    REQUIRE(event ? event->encoding_count > 0 : err.message[0] != 0);
    if (event) {
        fuzz_read_text(event->name);
        kp_event_free(event);
    }
    return 0;
}
