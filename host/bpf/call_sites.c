#include "bpf/call_sites.h"

#if defined(__x86_64__)
enum {
    CALL_BYTES = 5,
    ALIGNMENT = 1,
};

// CALL rel32. Gives 0 for anything else.
static uint64_t destination_of(const uint8_t *code, uint64_t vaddr)
{
    int32_t distance;
    memcpy(&distance, code + 1, sizeof(distance));
    return code[0] == 0xe8 ? vaddr + CALL_BYTES + (uint64_t)(int64_t)distance : 0;
}
#else
enum {
    CALL_BYTES = 4,
    ALIGNMENT = 4,
};

// BL imm26. Gives 0 for anything else.
static uint64_t destination_of(const uint8_t *code, uint64_t vaddr)
{
    uint32_t word;
    memcpy(&word, code, sizeof(word));
    return word >> 26 == 0x25 ? vaddr + (uint64_t)(int64_t)((int32_t)(word << 6) / 16) : 0;
}
#endif

enum {
    WINDOW_BYTES = 1 << 20
};

void kp_call_sites_find(const struct kp_executable *executable, const struct kp_map *entries,
                        kp_call_site_visitor *visit, void *context)
{
    KP_AUTO_FREE uint8_t *window = kp_alloc(WINDOW_BYTES + CALL_BYTES - 1, 1);
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(executable->binary->elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
            continue;
        for (uint64_t start = 0; start < segment.p_filesz; start += WINDOW_BYTES) {
            size_t size = KP_MIN(segment.p_filesz - start, (uint64_t)WINDOW_BYTES + CALL_BYTES - 1);
            if (!kp_binary_read(executable->binary, segment.p_offset + start, window, size))
                break;
            for (size_t at = 0; at + CALL_BYTES <= size; at += ALIGNMENT) {
                uint64_t vaddr = segment.p_vaddr + start + at;
                uint64_t destination = destination_of(window + at, vaddr);
                if (destination && kp_map_find(entries, destination))
                    visit(vaddr, context);
            }
        }
    }
}
