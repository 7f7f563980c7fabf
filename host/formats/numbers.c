#include "formats/numbers.h"

#include "formats/pieces.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NUMBER_BYTES = 24, // at most, for an integer or an address with its quotes
    FRACTION_BYTES = 32,
    LEAST_DIGITS = 15,
    MOST_DIGITS = 17, // always read back the same
};

static int count_digits(uint64_t value)
{
    int count = 1;
    for (; value >= 10000; value /= 10000)
        count += 4;
    return count + (value >= 10) + (value >= 100) + (value >= 1000);
}

static char *put_decimal(char *at, uint64_t value)
{
    static const char PAIRS[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    char *end = at + count_digits(value), *first = end;
    for (; value >= 100; value /= 100)
        memcpy(first -= 2, PAIRS + value % 100 * 2, 2);
    if (value >= 10)
        memcpy(at, PAIRS + value * 2, 2);
    else
        *at = (char)('0' + value);
    return end;
}

void kp_format_unsigned(struct kp_buffer *out, uint64_t value)
{
    kp_buffer_end_at(out, put_decimal(kp_buffer_room(out, NUMBER_BYTES), value));
}

void kp_format_signed(struct kp_buffer *out, int64_t value)
{
    char *at = kp_buffer_room(out, NUMBER_BYTES);
    *at = '-';
    kp_buffer_end_at(out,
                     put_decimal(at + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value));
}

void kp_format_address(struct kp_buffer *out, uint64_t value, bool is_quoted)
{
    char *at = kp_buffer_room(out, NUMBER_BYTES);
    *at = '"';
    at = mempcpy(at + is_quoted, "0x", 2);
    for (int shift = (63 - __builtin_clzll(value | 1)) & ~3; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[value >> shift & 15];
    *at = '"';
    kp_buffer_end_at(out, at + is_quoted);
}

// printf and strtod take half a microsecond for a fraction. Between these bounds the same digits
// come from 128-bit integers, exactly: m * 2^e times 10^k is m * 5^k, shifted right by -e - k bits.
#define LEAST_SCALED 1e-15
#define MOST_SCALED 1e14

typedef unsigned __int128 wide;

// `digits`, of which the first stands for 10^`exponent`.
struct decimal {
    uint64_t digits;
    int exponent;
};

static wide power_of_five(int exponent)
{
    wide power = 1;
    for (wide square = 5; exponent; exponent >>= 1, square *= square)
        power *= exponent & 1 ? square : 1;
    return power;
}

static uint64_t power_of_ten(int exponent)
{
    return (uint64_t)power_of_five(exponent) << exponent;
}

static struct decimal decimal_of(double magnitude)
{
    int above; // the power of two
    uint64_t mantissa = (uint64_t)(frexp(magnitude, &above) * 0x1p53);
    int exponent = (int)floor((above - 1) * (M_LN2 / M_LN10)); // or one more
    int scale = LEAST_DIGITS - 1 - exponent, shift = 53 - above - scale;
    wide ulp = power_of_five(scale); // the distance to the next double, scaled like the value
    if (mantissa * ulp >> shift >= power_of_ten(LEAST_DIGITS)) {
        exponent++;
        shift++;
        ulp = power_of_five(scale - 1);
    }
    for (int count = LEAST_DIGITS;; count++, shift--, ulp *= 5) {
        wide scaled = mantissa * ulp, unit = (wide)1 << shift, rest = scaled & (unit - 1);
        uint64_t digits = (uint64_t)(scaled >> shift);
        bool rounds_up = 2 * rest > unit || (2 * rest == unit && digits % 2);
        // Below a power of two, doubles lie twice as close.
        wide error = rounds_up ? unit - rest : mantissa == UINT64_C(1) << 52 ? 2 * rest : rest;
        if (2 * error < ulp || count == MOST_DIGITS) {
            digits += rounds_up;
            return (struct decimal){digits, exponent + (digits == power_of_ten(count))};
        }
    }
}

// As %g lays out a number that is not whole.
static char *put_fraction(char *at, struct decimal number)
{
    char digits[NUMBER_BYTES], *end = put_decimal(digits, number.digits);
    while (end[-1] == '0')
        end--;
    bool is_scientific = number.exponent < -4;
    int whole = is_scientific ? 1 : number.exponent + 1;
    const char *rest = digits + KP_MAX(whole, 0);
    if (whole > 0) {
        at = mempcpy(at, digits, (size_t)whole);
        *at = '.';
        at += rest < end;
    } else {
        at = mempcpy(at, "0.000", (size_t)(2 - whole));
    }
    at = mempcpy(at, rest, (size_t)(end - rest));
    if (is_scientific) {
        at = mempcpy(at, "e-", 2);
        *at++ = (char)('0' + -number.exponent / 10);
        *at++ = (char)('0' + -number.exponent % 10);
    }
    return at;
}

void kp_format_double(struct kp_buffer *out, double value)
{
    double magnitude = fabs(value);
    if (value == floor(value) && magnitude < 0x1p63) {
        kp_format_signed(out, (int64_t)value);
        return;
    }
    char *at = kp_buffer_room(out, FRACTION_BYTES);
    if (magnitude >= LEAST_SCALED && magnitude < MOST_SCALED) {
        *at = '-';
        kp_buffer_end_at(out, put_fraction(at + (value < 0), decimal_of(magnitude)));
        return;
    }
    for (int digits = LEAST_DIGITS; digits <= MOST_DIGITS; digits++) {
        snprintf(at, FRACTION_BYTES, "%.*g", digits, value);
        if (strtod(at, NULL) == value)
            break;
    }
    kp_buffer_end_at(out, at + strlen(at));
}
