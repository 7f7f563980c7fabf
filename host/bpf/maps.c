#include "bpf/maps.h"

#include "base/memory.h"
#include "base/release.h"
#include "bpf/baseline.h"
#include "bpf/object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

enum {
    BATCH_BYTES = 256 << 10,
    // A batch must have room for the longest chain of a hash map.
    LEAST_BATCH = 64,
};

int kp_bpf_map_new(struct kp_map_shape shape, struct kp_error *err)
{
    LIBBPF_OPTS(bpf_map_create_opts, options,
                .map_flags = shape.type == BPF_MAP_TYPE_HASH    ? kp_bpf_hash_flags()
                             : shape.type == BPF_MAP_TYPE_ARRAY ? BPF_F_MMAPABLE
                                                                : 0);
    int map = bpf_map_create(shape.type, "kperf", shape.key_size, shape.value_size, shape.entries,
                             &options);
    if (map >= 0)
        return map;
    if (map == -E2BIG && shape.key_size > kp_bpf_most_key_bytes()) {
        kp_fail_old_kernel(err, "5.11", "a map with %u bytes of keys", shape.key_size);
        kp_error_advise(err, "keep to %u, with shorter strings and no stack",
                        kp_bpf_most_key_bytes());
    } else {
        kp_bpf_explain(err, -map, "make the maps of");
    }
    return -1;
}

bool kp_bpf_map_shape(int map, struct kp_map_shape *shape)
{
    struct bpf_map_info info = {0};
    if (bpf_obj_get_info_by_fd(map, &info, &(__u32){sizeof(info)}) != 0)
        return false;
    *shape = (struct kp_map_shape){info.type, info.key_size, info.value_size, info.max_entries};
    if (info.type == BPF_MAP_TYPE_PERCPU_HASH || info.type == BPF_MAP_TYPE_PERCPU_ARRAY ||
        info.type == BPF_MAP_TYPE_LRU_PERCPU_HASH ||
        info.type == BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE)
        shape->value_size = (uint32_t)(kp_padded(info.value_size) * libbpf_num_possible_cpus());
    return true;
}

static void append_padded(struct kp_buffer *into, const char *bytes, size_t size)
{
    kp_buffer_append(into, bytes, size);
    if (size % 8)
        kp_buffer_append(into, &(uint64_t){0}, kp_padded(size) - size);
}

bool kp_bpf_map_copy(int map, uint32_t key_size, uint32_t value_size, bool take,
                     struct kp_buffer *into)
{
    size_t most = KP_MAX(BATCH_BYTES / ((size_t)key_size + value_size), LEAST_BATCH);
    KP_AUTO_FREE char *keys = kp_realloc(NULL, most, key_size);
    KP_AUTO_FREE char *values = kp_realloc(NULL, most, value_size);
    // A bucket's number, or in some kinds of map a key.
    KP_AUTO_FREE void *position = kp_alloc(1, key_size + sizeof(uint64_t));
    for (bool more = true, first = true; more; first = false) {
        __u32 count = (__u32)most;
        more = (take ? bpf_map_lookup_and_delete_batch : bpf_map_lookup_batch)(
                   map, first ? NULL : position, position, keys, values, &count, NULL) == 0;
        if (!more && errno != ENOENT)
            return false;
        for (size_t i = 0; i < count; i++) {
            append_padded(into, keys + i * key_size, key_size);
            append_padded(into, values + i * value_size, value_size);
        }
    }
    return true;
}
