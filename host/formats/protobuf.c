#include "formats/protobuf.h"

#include "base/text.h"

void kp_proto_double(struct kp_buffer *out, unsigned field, double value)
{
    kp_proto_varint(out, field << 3 | KP_WIRE_FIXED_64);
    kp_buffer_append(out, &value, sizeof(value));
}

void kp_proto_text(struct kp_buffer *out, unsigned field, const char *bytes, size_t size)
{
    size_t begun = kp_proto_begin(out, field);
    kp_text_printable(out, bytes, size);
    kp_proto_end(out, begun);
}

struct kp_buffer kp_proto_end_long(struct kp_buffer out, size_t begun)
{
    char length[KP_LONGEST_VARINT];
    size_t content = out.size - begun, more = (size_t)(kp_varint_put(length, content) - length) - 1;
    char *end = kp_buffer_room(&out, more) + more;
    memmove(out.bytes + begun + more, out.bytes + begun, content);
    kp_varint_put(out.bytes + begun - 1, content);
    kp_buffer_end_at(&out, end);
    return out;
}
