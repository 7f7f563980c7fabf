#include "symbol/build_id.h"

#include "base/macros.h"

#include <stdlib.h>
#include <string.h>

void kp_build_id_format(char text[KP_BUILD_ID_TEXT], const void *id, size_t size)
{
    static const char DIGITS[] = "0123456789abcdef";
    const uint8_t *bytes = id;
    for (size_t i = 0; i < size && size <= KP_BUILD_ID_TEXT / 2; i++) {
        *text++ = DIGITS[bytes[i] >> 4];
        *text++ = DIGITS[bytes[i] & 15];
    }
    *text = '\0';
}

size_t kp_build_id_parse(const char *text, uint8_t *id, size_t most)
{
    size_t size = KP_MIN(strspn(text, "0123456789abcdef") / 2, most);
    for (size_t i = 0; i < size; i++)
        id[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    return size;
}
