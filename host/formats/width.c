#include "formats/width.h"

#include <utf8proc.h>

size_t kp_text_fit(struct kp_buffer *text, size_t cells)
{
    size_t width = 0, kept_size = 0, kept_width = 0;
    for (size_t at = 0; at < text->size;) {
        utf8proc_int32_t code_point;
        utf8proc_ssize_t length =
            utf8proc_iterate((const utf8proc_uint8_t *)text->bytes + at,
                             (utf8proc_ssize_t)(text->size - at), &code_point);
        at += (size_t)KP_MAX(length, 1);
        width += length > 0 ? (size_t)utf8proc_charwidth(code_point) : 1;
        if (width > cells) {
            text->size = kept_size;
            kp_buffer_append_text(text, "…");
            return kept_width + 1;
        }
        if (width < cells) {
            kept_size = at;
            kept_width = width;
        }
    }
    return width;
}
