#include "runtime/hotspot/streams.h"

enum {
    LONGEST_NUMBER = 5,
    FIRST_HIGH_BYTE = 192,
    LONG_PAIR = 0xff,
};

static uint8_t next_byte(struct kp_scan *scan)
{
    const uint8_t *byte = kp_scan_items(scan, 1, 1);
    return byte ? *byte : 0;
}

uint32_t kp_java_least_byte(int version)
{
    return version >= 20;
}

// UNSIGNED5, of Pack200.
static uint32_t next_number(struct kp_scan *scan, int version)
{
    uint32_t sum = 0;
    for (int i = 0; i < LONGEST_NUMBER; i++) {
        uint32_t byte = next_byte(scan);
        sum += (byte - kp_java_least_byte(version)) << 6 * i;
        if (byte < FIRST_HIGH_BYTE)
            break;
    }
    return sum;
}

// In two's complement.
static uint32_t next_signed(struct kp_scan *scan, int version)
{
    uint32_t number = next_number(scan, version);
    return number >> 1 ^ -(number & 1);
}

bool kp_java_scope_at(struct kp_bytes scopes, int version, uint32_t offset,
                      struct kp_java_scope *scope)
{
    struct kp_scan scan = kp_scan_of(scopes);
    kp_scan_items(&scan, offset, 1);
    scope->caller = next_number(&scan, version);
    scope->method = next_number(&scan, version);
    scope->bytecode_index = (int64_t)next_number(&scan, version) - 1;
    return !scan.overrun && scope->caller < offset;
}

uint32_t kp_java_line_at(struct kp_bytes table, int version, uint32_t bytecode_index)
{
    struct kp_scan scan = kp_scan_of(table);
    uint32_t index = 0, line = 0, best_index = 0, best_line = 0;
    for (uint8_t pair; (pair = next_byte(&scan));) {
        index += pair == LONG_PAIR ? next_signed(&scan, version) : pair >> 3;
        line += pair == LONG_PAIR ? next_signed(&scan, version) : pair & 7;
        if (scan.overrun || line > UINT16_MAX)
            return 0;
        if (index == bytecode_index)
            return line;
        if (index < bytecode_index && index >= best_index) {
            best_index = index;
            best_line = line;
        }
    }
    // The rest of a table that was cut may have a better one.
    return scan.overrun ? 0 : best_line;
}
