#include "formats/deflate.h"

#include "formats/pieces.h"

#include <libdeflate.h>

void kp_append_deflated(struct kp_buffer *out, const char *bytes, size_t size,
                        enum kp_deflate_format format, int level)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(level);
    if (!compressor)
        kp_out_of_memory();
    size_t room = libdeflate_gzip_compress_bound(compressor, size); // the larger
    char *at = kp_buffer_room(out, room);
    kp_buffer_end_at(out, at + (format == KP_GZIP
                                    ? libdeflate_gzip_compress
                                    : libdeflate_zlib_compress)(compressor, bytes, size, at, room));
    libdeflate_free_compressor(compressor);
}
