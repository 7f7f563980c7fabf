#include "runtime/go/build.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

// Of the header that debug/buildinfo describes.
enum {
    INFO_FLAGS = 15,
    INFO_HAS_STRINGS = 2,
    INFO_VERSION = 33, // after a byte with its length
};

struct go_string {
    uint64_t vaddr;
    uint64_t size;
};

unsigned kp_go_version(const struct kp_binary *binary)
{
    size_t size;
    KP_AUTO_FREE char *info = kp_binary_load(binary, ".go.buildinfo", &size);
    if (!info || size <= INFO_VERSION || !(info[INFO_FLAGS] & INFO_HAS_STRINGS))
        return 0;
    info[KP_MIN(size, (size_t)INFO_VERSION + (uint8_t)info[INFO_VERSION - 1])] = '\0';
    const char *version = strstr(info + INFO_VERSION, "go1.");
    return version ? (unsigned)strtoul(version + strlen("go1."), NULL, 10) : 0;
}

static bool read_text(const struct kp_binary *binary, const GElf_Shdr *constants,
                      struct go_string string, char text[KP_GO_TEXT_BYTES])
{
    uint64_t offset = string.vaddr - constants->sh_addr;
    if (string.size >= KP_GO_TEXT_BYTES || offset >= constants->sh_size)
        return false;
    text[string.size] = '\0';
    return kp_binary_read(binary, constants->sh_offset + offset, text, string.size);
}

// The array runtime.waitReasonStrings may have no symbol, but it always begins with these.
static const char *const FIRST_REASONS[] = {"", "GC assist marking", "IO wait"};

static bool are_first_reasons(const struct kp_binary *binary, const GElf_Shdr *constants,
                              const struct go_string *strings)
{
    for (size_t i = 0; i < KP_COUNT(FIRST_REASONS); i++) {
        if (strings[i].size != strlen(FIRST_REASONS[i]))
            return false;
    }
    char text[KP_GO_TEXT_BYTES];
    return read_text(binary, constants, strings[1], text) && strcmp(text, FIRST_REASONS[1]) == 0;
}

size_t kp_go_wait_reasons(const struct kp_binary *binary,
                          char reasons[KP_GO_WAIT_REASONS][KP_GO_TEXT_BYTES])
{
    GElf_Shdr constants;
    size_t size;
    KP_AUTO_FREE char *data = kp_binary_load(binary, ".data", &size);
    if (!data || !kp_binary_section(binary, ".rodata", &constants))
        return 0;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        const struct go_string *strings = (const void *)(data + at);
        size_t room = KP_MIN((size - at) / sizeof(*strings), (size_t)KP_GO_WAIT_REASONS);
        if (room < KP_COUNT(FIRST_REASONS) || !are_first_reasons(binary, &constants, strings))
            continue;
        size_t count = 1;
        reasons[0][0] = '\0';
        while (count < room && read_text(binary, &constants, strings[count], reasons[count]))
            count++;
        return count;
    }
    return 0;
}
