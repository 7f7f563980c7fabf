// The format is that of Linux's Documentation/bpf/btf.rst: a header, types of varying length that
// are numbered by their order, and strings.
#include "bpf/btf_file.h"

#include "base/sysfs.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 16 << 10,
    // KSYM_NAME_LEN, and the longest name that the kernel accepts.
    NAME_BYTES = 512,
    MAX_DEPTH = 32,
    PREFETCHED_BYTES = 2048,
    // In BTF that is not sorted, no run of types without names is as long.
    NAMELESS_RUN = 256,
};

// sysfs gives a page a call.
static bool read_block(struct kp_btf *btf, size_t block)
{
    size_t end = KP_MIN((block + 1) * BLOCK_BYTES, btf->size);
    for (size_t at = block * BLOCK_BYTES; at < end;) {
        ssize_t got = pread(btf->fd, btf->bytes + at, end - at, (off_t)at);
        if (got <= 0)
            return false;
        at += (size_t)got;
    }
    return btf->is_read[block] = true;
}

static bool read_blocks(struct kp_btf *btf, size_t offset, size_t size)
{
    for (size_t block = offset / BLOCK_BYTES; block * BLOCK_BYTES < offset + size; block++) {
        if (!btf->is_read[block] && !read_block(btf, block))
            return false;
    }
    return true;
}

// NULL if those bytes cannot be read. They lie within the file.
static inline const void *bytes_at(struct kp_btf *btf, size_t offset, size_t size)
{
    return !btf->is_read || read_blocks(btf, offset, size) ? btf->bytes + offset : NULL;
}

static bool read_header(struct kp_btf *btf)
{
    struct btf_header *header = &btf->header;
    errno = EINVAL;
    if (btf->size < sizeof(*header) || !bytes_at(btf, 0, sizeof(*header)))
        return false;
    memcpy(header, btf->bytes, sizeof(*header));
    btf->first_id = btf->base ? kp_btf_count(btf->base) : 1;
    btf->first_string = btf->base ? btf->base->header.str_len : 0;
    uint64_t types = (uint64_t)header->hdr_len + header->type_off;
    uint64_t strings_end = (uint64_t)header->hdr_len + header->str_off + header->str_len;
    if (header->magic != BTF_MAGIC || types % 4 != 0 || types + header->type_len > btf->size ||
        strings_end > btf->size)
        return false;
    const char *last = header->str_len ? bytes_at(btf, strings_end - 1, 1) : "";
    return last && *last == '\0';
}

static bool open_file(struct kp_btf *btf, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        kp_fd_close(&fd);
        return false;
    }
    btf->size = (size_t)status.st_size;
    // Linux 6.16 lets its own be mapped.
    btf->bytes = mmap(NULL, btf->size, PROT_READ, MAP_PRIVATE, fd, 0);
    btf->is_mapped = btf->bytes != MAP_FAILED;
    if (btf->is_mapped) {
        kp_fd_close(&fd);
    } else {
        btf->bytes = kp_alloc(btf->size, 1);
        btf->is_read = kp_alloc(btf->size / BLOCK_BYTES + 1, sizeof(bool));
        btf->fd = fd;
    }
    return read_header(btf);
}

static void stop_reading(struct kp_btf *btf)
{
    if (btf->is_read)
        kp_fd_close(&btf->fd);
    free(btf->is_read);
    btf->is_read = NULL;
}

// Closes it unless `ok`, and keeps errno.
static bool conclude(struct kp_btf *btf, bool ok)
{
    int errnum = errno;
    if (!ok)
        kp_btf_close(btf);
    errno = errnum;
    return ok;
}

bool kp_btf_open_kernel(struct kp_btf *btf, struct kp_error *err)
{
    if (conclude(btf, open_file(btf, KP_KERNEL_BTF)))
        return true;
    kp_fail_errno(err, errno, "cannot read the kernel's types from " KP_KERNEL_BTF);
    if (err->errnum == EMFILE || err->errnum == ENOMEM)
        return false;
    err->code = KP_ERROR_UNSUPPORTED;
    return kp_error_advise(err, "it needs a kernel built with CONFIG_DEBUG_INFO_BTF");
}

bool kp_btf_read_whole(struct kp_btf *btf)
{
    if (btf->is_read)
        kp_populated(btf->bytes, btf->size);
    bool ok = bytes_at(btf, 0, btf->size);
    stop_reading(btf);
    return conclude(btf, ok);
}

bool kp_btf_open_module(struct kp_btf *btf, const char *name, struct kp_btf *kernel)
{
    KP_AUTO_FREE char *path = kp_format(KP_BTF_DIRECTORY "/%s", name);
    btf->base = kernel;
    return conclude(btf, open_file(btf, path)) && kp_btf_read_whole(btf);
}

bool kp_btf_copy(struct kp_btf *btf, const void *bytes, size_t size)
{
    btf->bytes = kp_memdup(bytes, size);
    btf->size = size;
    return conclude(btf, read_header(btf));
}

void kp_btf_close(struct kp_btf *btf)
{
    stop_reading(btf);
    if (btf->is_mapped)
        munmap(btf->bytes, btf->size);
    else
        free(btf->bytes);
    KP_VEC_FREE(&btf->starts);
    *btf = (struct kp_btf){0};
}

// With what follows the common part. SIZE_MAX for a kind that is unknown.
static size_t record_size(const struct btf_type *type)
{
    static const struct {
        uint8_t once, per_item;
    } EXTRA[BTF_KIND_ENUM64 + 1] = {
        [BTF_KIND_INT] = {sizeof(uint32_t), 0},
        [BTF_KIND_ARRAY] = {sizeof(struct btf_array), 0},
        [BTF_KIND_STRUCT] = {0, sizeof(struct btf_member)},
        [BTF_KIND_UNION] = {0, sizeof(struct btf_member)},
        [BTF_KIND_ENUM] = {0, sizeof(struct btf_enum)},
        [BTF_KIND_FUNC_PROTO] = {0, sizeof(struct btf_param)},
        [BTF_KIND_VAR] = {sizeof(struct btf_var), 0},
        [BTF_KIND_DATASEC] = {0, sizeof(struct btf_var_secinfo)},
        [BTF_KIND_DECL_TAG] = {sizeof(struct btf_decl_tag), 0},
        [BTF_KIND_ENUM64] = {0, sizeof(struct btf_enum64)},
    };
    size_t kind = btf_kind(type);
    if (kind >= KP_COUNT(EXTRA))
        return SIZE_MAX;
    return sizeof(*type) + EXTRA[kind].once + (size_t)EXTRA[kind].per_item * btf_vlen(type);
}

static size_t types_start(const struct kp_btf *btf)
{
    return (size_t)btf->header.hdr_len + btf->header.type_off;
}

// Notes where the types up to that index start. False if there are fewer, or damage comes first.
static bool index_up_to(struct kp_btf *btf, size_t index)
{
    size_t count = btf->starts.count, start = types_start(btf), end = start + btf->header.type_len;
    size_t at = start + btf->next_start;
    uint32_t *starts = KP_VEC_RESERVE(&btf->starts, btf->header.type_len / sizeof(struct btf_type));
    while (count <= index && end - at >= sizeof(struct btf_type)) {
        const struct btf_type *type = bytes_at(btf, at, sizeof(*type));
        size_t size = type ? record_size(type) : SIZE_MAX;
        if (size > end - at || !bytes_at(btf, at, size))
            break;
        __builtin_prefetch(btf->bytes + KP_MIN(at + PREFETCHED_BYTES, end));
        starts[count++] = (uint32_t)(at - start);
        at += size;
    }
    btf->starts.count = count;
    btf->next_start = (uint32_t)(at - start);
    return index < count;
}

const struct btf_type *kp_btf_type(struct kp_btf *btf, uint32_t id)
{
    static const struct btf_type VOID = {0};
    if (id < btf->first_id)
        return btf->base ? kp_btf_type(btf->base, id) : &VOID;
    size_t index = id - btf->first_id;
    if (index >= btf->starts.count && !index_up_to(btf, index))
        return NULL;
    return (const void *)(btf->bytes + types_start(btf) + btf->starts.items[index]);
}

uint32_t kp_btf_count(struct kp_btf *btf)
{
    index_up_to(btf, SIZE_MAX);
    return btf->first_id + (uint32_t)btf->starts.count;
}

const char *kp_btf_name(struct kp_btf *btf, uint32_t offset)
{
    if (offset < btf->first_string)
        return kp_btf_name(btf->base, offset);
    offset -= btf->first_string;
    const struct btf_header *header = &btf->header;
    const char *name = offset >= header->str_len
                           ? NULL
                           : bytes_at(btf, (size_t)header->hdr_len + header->str_off + offset,
                                      KP_MIN(header->str_len - offset, NAME_BYTES));
    return name ? name : "";
}

// Looks through typedefs and qualifiers. NULL if that leads nowhere.
static const struct btf_type *plain_type(struct kp_btf *btf, uint32_t id)
{
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        const struct btf_type *type = kp_btf_type(btf, id);
        if (!type || !(btf_is_mod(type) || btf_is_typedef(type) || btf_is_var(type)))
            return type;
        id = type->type;
    }
    return NULL;
}

uint64_t kp_btf_size(struct kp_btf *btf, uint32_t id)
{
    uint64_t count = 1;
    const struct btf_type *type = plain_type(btf, id);
    for (int depth = 0; type && btf_is_array(type) && depth < MAX_DEPTH; depth++) {
        count *= btf_array(type)->nelems;
        type = count <= UINT32_MAX ? plain_type(btf, btf_array(type)->type) : NULL;
    }
    if (!type)
        return 0;
    bool has_size = btf_is_int(type) || btf_is_float(type) || btf_is_composite(type) ||
                    btf_is_any_enum(type) || btf_is_datasec(type);
    return count * (has_size ? type->size : btf_is_ptr(type) ? sizeof(uint64_t) : 0);
}

static bool seems_sorted(struct kp_btf *btf)
{
    const struct btf_type *type;
    uint32_t id = 1;
    while (id <= NAMELESS_RUN && (type = kp_btf_type(btf, id)) && !type->name_off)
        id++;
    return id > NAMELESS_RUN;
}

uint32_t kp_btf_seek(struct kp_btf *btf, const char *name)
{
    uint32_t low = 1;
    for (uint32_t high = seems_sorted(btf) ? kp_btf_count(btf) : low; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (strcmp(kp_btf_name(btf, kp_btf_type(btf, middle)->name_off), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint32_t find_from(struct kp_btf *btf, uint32_t id, unsigned kind, const char *name)
{
    for (const struct btf_type *type; (type = kp_btf_type(btf, id)); id++) {
        if (btf_kind(type) == kind && strcmp(kp_btf_name(btf, type->name_off), name) == 0)
            return id;
    }
    return 0;
}

uint32_t kp_btf_find(struct kp_btf *btf, unsigned kind, const char *name)
{
    uint32_t likely = kp_btf_seek(btf, name), id = find_from(btf, likely, kind, name);
    return id || likely == 1 ? id : find_from(btf, 1, kind, name);
}

// The members of an anonymous member count as the struct's own.
static struct kp_btf_field find_field(struct kp_btf *btf, uint32_t id, const char *path, int depth)
{
    const struct btf_type *type = depth < MAX_DEPTH ? plain_type(btf, id) : NULL;
    size_t length = strcspn(path, ".");
    for (uint32_t i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = btf_members(type) + i;
        const char *name = kp_btf_name(btf, member->name_off);
        bool matches = strncmp(name, path, length) == 0 && !name[length];
        struct kp_btf_field field = {0};
        if (!name[0])
            field = find_field(btf, member->type, path, depth + 1);
        else if (matches && path[length])
            field = find_field(btf, member->type, path + length + 1, depth + 1);
        else if (matches)
            field.size = (uint32_t)kp_btf_size(btf, member->type);
        if (field.size > 0) {
            field.offset += btf_member_bit_offset(type, i) / 8;
            return field;
        }
    }
    return (struct kp_btf_field){0};
}

struct kp_btf_field kp_btf_field(struct kp_btf *btf, uint32_t struct_id, const char *path)
{
    return find_field(btf, struct_id, path, 0);
}
