#include "base/text.h"

#include <utf8proc.h>

static bool is_printable(utf8proc_int32_t code_point)
{
    const utf8proc_property_t *property = utf8proc_get_property(code_point);
    bool breaks_line =
        property->category == UTF8PROC_CATEGORY_ZL || property->category == UTF8PROC_CATEGORY_ZP;
    bool sets_direction = (code_point >= 0x202a && code_point <= 0x202e) ||
                          (code_point >= 0x2066 && code_point <= 0x2069);
    return property->category != UTF8PROC_CATEGORY_CC && !breaks_line && !sets_direction;
}

void kp_text_printable(struct kp_buffer *out, const char *bytes, size_t size)
{
    size_t copied = 0;
    for (size_t at = 0; at < size;) {
        if (bytes[at] >= ' ' && bytes[at] <= '~') {
            at++;
            continue;
        }
        utf8proc_int32_t code_point;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)bytes + at,
                                                   (utf8proc_ssize_t)(size - at), &code_point);
        if (length > 0 && is_printable(code_point)) {
            at += (size_t)length;
            continue;
        }
        kp_buffer_append(out, bytes + copied, at - copied);
        kp_buffer_printf(out, "\\x%02x", (unsigned char)bytes[at]);
        copied = ++at;
    }
    kp_buffer_append(out, bytes + copied, size - copied);
}
