// A tracepoint's format, as a perf.data stores it, with the input itself as a sample's raw data.
#include "perf/tracepoint.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KP_AUTO_FREE char *format = kp_format("%.*s", (int)size, (const char *)data);
    KP_CLEANUP(kp_tracepoint_free) kp_tracepoint_fields fields = {0};
    struct kp_error err = {0};
    REQUIRE(kp_tracepoint_parse(&fields, format, &err) || err.code == KP_ERROR_FORMAT);
    KP_VEC_EACH (field, &fields) {
        struct kp_column *column = field->type == KP_TYPE_TEXT ? kp_column_new_text(NULL)
                                                               : kp_column_new(field->type, NULL);
        kp_tracepoint_push(field, (struct kp_bytes){data, size}, column);
        REQUIRE(column->count == 1);
        kp_column_release(column);
    }
    return 0;
}
