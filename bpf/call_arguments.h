// Reads what the arguments of a system call point to: paths and socket addresses.
#pragma once

#include "call.h"

#include <bpf/bpf_endian.h>

enum {
    PATH_BYTES = 3840, // two must fit in a thread's storage, which is under 8 KiB
    UNIX_PATH_BYTES = 108,
    FAMILY_UNIX = 1,
    FAMILY_INET = 2,
    FAMILY_INET6 = 10,
};

enum address_form {
    FILLED_BY_KERNEL = 1, // so its size is behind a pointer, and it is there only after success
    IN_MESSAGE = 2,       // a struct msghdr
};

// By number, four bits each from the lowest: the positions from 1 of a path, of a second path and
// of a socket address; and the form of that address.
const volatile __u16 decodings[MAX_CALLS];

struct socket_address {
    __u16 family;
    __u16 port;
    __u32 v4;
    __u32 v6[4];
};

static __always_inline __u32 decoding_of(const struct call *call, __u32 part)
{
    __u64 number = call->number;
    if (number >= MAX_CALLS)
        return 0;
    barrier_var(number);
    return decodings[number % MAX_CALLS] >> 4 * part & 0xf;
}

static __always_inline __u64 argument_at(const struct call *call, __u64 position)
{
    __u64 index = position - 1;
    barrier_var(index);
    return index < 6 ? call->arguments[index] : 0;
}

// Gives its size with the zero byte, or 0.
static __always_inline __u32 read_path(char *to, const struct call *call, __u32 part)
{
    __u64 from = argument_at(call, decoding_of(call, part));
    long size = from ? bpf_probe_read_user_str(to, PATH_BYTES, (void *)from) : 0;
    return size > 0 ? size : 0;
}

// Where the call's socket address is. Gives its size, or 0 if there is none yet.
static __always_inline __u32 find_address(const struct call *call, bool has_succeeded, __u64 *at)
{
    __u32 position = decoding_of(call, 2);
    __u32 form = decoding_of(call, 3);
    *at = argument_at(call, position);
    if (!*at || (form & FILLED_BY_KERNEL && !has_succeeded))
        return 0;
    __u64 size_at = argument_at(call, position + 1);
    __u32 size = size_at;
    if (form & IN_MESSAGE) {
        size_at = *at + sizeof(*at);
        bpf_probe_read_user(at, sizeof(*at), (void *)*at);
    }
    if (form)
        bpf_probe_read_user(&size, sizeof(size), (void *)size_at);
    return *at ? size : 0;
}

// An abstract name begins with "@", as ss shows it. Gives its size with the zero byte, or 0.
static __always_inline __u32 read_unix_path(char *to, __u64 address, __u32 address_bytes)
{
    __u64 size = address_bytes - sizeof(__u16);
    size = size < UNIX_PATH_BYTES ? size : UNIX_PATH_BYTES;
    barrier_var(size);
    size &= 0x7f;
    if (!size || bpf_probe_read_user(to, size, (void *)address + sizeof(__u16)) != 0)
        return 0;
    to[size] = 0;
    to[0] = to[0] ?: '@';
    return size + 1;
}
