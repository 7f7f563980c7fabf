#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t kp_hash_bytes(const void *bytes, size_t size)
{
    return size ? XXH3_64bits(bytes, size) : 0;
}
