// A file of BTF, such as the kernel's, that is read and indexed only as far as look-ups go. libbpf
// copies and indexes all the megabytes first, though the types of tasks and files come near the
// start unless the file is sorted.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <linux/btf.h>
#include <stdint.h>

#define KP_BTF_DIRECTORY "/sys/kernel/btf"
#define KP_KERNEL_BTF KP_BTF_DIRECTORY "/vmlinux"

// Zeroed, it is closed. Types and names that it gives last until it is closed.
struct kp_btf {
    char *bytes;
    size_t size;
    bool is_mapped;
    bool *is_read; // by block; NULL once all is there
    int fd;        // while that is not NULL

    struct kp_btf *base; // whose types and strings come before its own, or NULL
    uint32_t first_id, first_string;
    struct btf_header header;
    KP_VEC(uint32_t) starts; // of the types that were passed so far, in their section
    uint32_t next_start;
};

// Opens the running kernel's. It keeps a descriptor until it is closed or read whole.
bool kp_btf_open_kernel(struct kp_btf *btf, struct kp_error *err);
// False with errno on failure.
bool kp_btf_read_whole(struct kp_btf *btf);
// Reads a module's whole. `kernel` must outlive it.
bool kp_btf_open_module(struct kp_btf *btf, const char *name, struct kp_btf *kernel);
// False unless the bytes are BTF in our byte order.
bool kp_btf_copy(struct kp_btf *btf, const void *bytes, size_t size);
void kp_btf_close(struct kp_btf *btf);

// NULL if there is no such type. Id 0 is void.
const struct btf_type *kp_btf_type(struct kp_btf *btf, uint32_t id);
// One more than the last id.
uint32_t kp_btf_count(struct kp_btf *btf);
// Empty if there is none.
const char *kp_btf_name(struct kp_btf *btf, uint32_t offset);
// 0 if the type has no size.
uint64_t kp_btf_size(struct kp_btf *btf, uint32_t id);

// The id from which a search for `name` is likely to be short. Newer kernels sort their types by
// name; nothing says so, and a search that fails from here must be made again from 1.
uint32_t kp_btf_seek(struct kp_btf *btf, const char *name);
// The first type of a BTF_KIND_ with that name, or 0.
uint32_t kp_btf_find(struct kp_btf *btf, unsigned kind, const char *name);

// In bytes. Both are 0 if there is no such member.
struct kp_btf_field {
    uint32_t offset, size;
};

// The member of a struct at a path such as "thread.fsbase".
struct kp_btf_field kp_btf_field(struct kp_btf *btf, uint32_t struct_id, const char *path);
