#include "formats/perfdata/synthesizer.h"

#include "base/console.h"
#include "base/map.h"
#include "symbol/kernel/region.h"
#include "symbol/names.h"
#include "symbol/notes.h"
#include "symbol/object/object.h"
#include "symbol/script_path.h"
#include "symbol/stored.h"

#include <sys/mman.h>

#define PAGE_BYTES UINT64_C(4096)
// How much memory around an address is taken to be alike, until a row shows otherwise.
#define DATA_GUESS_BYTES (UINT64_C(16) << 20)
#define MAX_TEXT_BYTES 4096
// Beyond so many threads and mappings it starts afresh, which only repeats some records.
#define MAX_TOLD 65536
// The pages that stand for runtimes' frames start here, where programs seldom map anything.
#define SCRIPT_PAGES (UINT64_C(0x3c) << 32)

struct told_address {
    uint64_t address;
    struct kp_location location;
    bool is_code;
};

struct script_page {
    struct kp_module *module;
    uint64_t start;
};

struct kp_synthesizer {
    struct kp_writer *writer;
    struct kp_stamp stamp;
    KP_VEC(struct told_address) in_row;
    struct kp_buffer body;
    struct kp_module *running;  // the kernel, once it was needed
    struct kp_map script_pages; // by the hash of their paths

    // What a reader believes by now.
    struct kp_map spaces; // by pid
    struct kp_map names;  // a hash of the pid and name, by tid
    struct kp_map kernel_addresses;
    struct kp_map kernel_regions;
    size_t told;
    uint32_t revision; // goes up when that changes for any address
    bool has_warned;
};

struct kp_synthesizer *kp_synthesizer_new(struct kp_writer *writer)
{
    struct kp_synthesizer *synthesizer = KP_NEW(struct kp_synthesizer);
    synthesizer->writer = writer;
    return synthesizer;
}

static void forget(struct kp_synthesizer *synthesizer)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&synthesizer->spaces, entry));)
        kp_space_free(entry->pointer);
    kp_map_free(&synthesizer->spaces);
    kp_map_free(&synthesizer->names);
    kp_map_free(&synthesizer->kernel_addresses);
    synthesizer->told = 0;
    synthesizer->revision++;
}

void kp_synthesizer_free(struct kp_synthesizer *synthesizer)
{
    forget(synthesizer);
    kp_map_free(&synthesizer->kernel_regions);
    struct kp_map *pages = &synthesizer->script_pages;
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(pages, entry));) {
        kp_module_release(((struct script_page *)entry->pointer)->module);
        free(entry->pointer);
    }
    kp_map_free(pages);
    kp_module_release(synthesizer->running);
    KP_VEC_FREE(&synthesizer->in_row);
    kp_buffer_free(&synthesizer->body);
    free(synthesizer);
}

// Ends the body with `text`, and writes it.
static void tell(struct kp_synthesizer *synthesizer, uint32_t type, uint16_t misc, const char *text)
{
    struct kp_buffer *body = &synthesizer->body;
    kp_buffer_append(body, text, strnlen(text, MAX_TEXT_BYTES));
    kp_writer_record(synthesizer->writer, type, misc,
                     (struct kp_bytes){body->bytes, body->size + 1}, &synthesizer->stamp);
    body->size = 0;
    synthesizer->told++;
}

void kp_synthesizer_begin(struct kp_synthesizer *synthesizer, const struct kp_stamp *stamp,
                          const char *comm)
{
    // What was told at a later time does not hold yet.
    if (stamp->time_ns < synthesizer->stamp.time_ns || synthesizer->told > MAX_TOLD)
        forget(synthesizer);
    synthesizer->stamp = *stamp;
    synthesizer->in_row.count = 0;
    if (!comm)
        return;
    uint64_t name = kp_hash_add(kp_hash_bytes(comm, strlen(comm)), (uint32_t)stamp->pid);
    struct kp_map_entry *known = kp_map_put(&synthesizer->names, (uint32_t)stamp->tid);
    if (known->number == name)
        return;
    known->number = name;
    KP_APPEND(&synthesizer->body, uint64_t, kp_stamp_task(stamp));
    tell(synthesizer, PERF_RECORD_COMM, 0, comm);
}

// `build_id` may be NULL.
static void tell_mapping(struct kp_synthesizer *synthesizer, const struct kp_mapping *mapping,
                         const char *path, const char *build_id)
{
    uint8_t identity[24] = {0};
    identity[0] = (uint8_t)kp_build_id_parse(build_id ? build_id : "", identity + 4,
                                             KP_PERFDATA_BUILD_ID_BYTES);
    // Listed among the build ids, the vDSO would be sought in perf's cache alone.
    if (identity[0] && path[0] == '/')
        kp_writer_build_id(synthesizer->writer, path, identity + 4, identity[0], false);
    struct kp_buffer *body = &synthesizer->body;
    KP_APPEND(body, uint64_t[4], kp_stamp_task(&synthesizer->stamp), mapping->start,
              mapping->end - mapping->start, mapping->start - mapping->bias);
    kp_buffer_append(body, identity, sizeof(identity));
    KP_APPEND(body, uint32_t[2], PROT_READ | (mapping->executable ? PROT_EXEC : PROT_WRITE),
              MAP_PRIVATE);
    uint16_t misc = PERF_RECORD_MISC_USER | (identity[0] ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0) |
                    (mapping->executable ? 0 : PERF_RECORD_MISC_MMAP_DATA);
    tell(synthesizer, PERF_RECORD_MMAP2, misc, path);
}

static void tell_region(struct kp_synthesizer *synthesizer, uint64_t address,
                        struct kp_module *kernel)
{
    struct kp_kernel_region region;
    if (!kp_kernel_region(kernel, address, &region))
        return;
    uint64_t key = kp_hash_add(kp_hash_bytes(region.name, strlen(region.name)), region.start);
    if (kp_map_put(&synthesizer->kernel_regions, key)->number++ > 0)
        return;
    struct kp_buffer *body = &synthesizer->body;
    uint64_t size = region.end - region.start;
    if (region.kind == KP_REGION_PROGRAM) {
        KP_APPEND(body, uint64_t, region.start);
        KP_APPEND(body, uint32_t[2], (uint32_t)size, PERF_RECORD_KSYMBOL_TYPE_BPF);
        tell(synthesizer, PERF_RECORD_KSYMBOL, 0, region.name);
        return;
    }
    KP_APPEND(body, uint64_t[4], UINT32_MAX, region.start, size, region.reference);
    kp_buffer_append_text(body, region.kind == KP_REGION_CORE ? KP_KERNEL_PATH : "");
    tell(synthesizer, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, region.name);
    uint8_t id[KP_PERFDATA_BUILD_ID_BYTES];
    size_t id_size = kp_build_id_parse(kp_kernel_build_id(kernel), id, sizeof(id));
    if (id_size)
        kp_writer_build_id(synthesizer->writer, KP_KERNEL_PATH, id, id_size, true);
}

// A reader finds names in files, so it will not find those that only a stored module knows.
static void warn_of_lost_name(struct kp_synthesizer *synthesizer, struct kp_module *module,
                              uint64_t offset)
{
    const char *name = synthesizer->has_warned ? NULL : kp_module_function(module, offset);
    if (!name)
        return;
    synthesizer->has_warned = true;
    kp_warn("a perf.data holds addresses, so it is saved without names such as \"%.*s\"\n"
            "  a .db, .pb.gz or .folded keeps them",
            (int)strcspn(name, "\n"), name);
}

// Whether it is a stored module that stands for no file, such as that of a stack made of names.
static bool has_no_file(struct kp_module *module)
{
    return kp_stored_file(module) && !kp_module_build_id(module) &&
           kp_module_path(module)[0] != '/' && strcmp(kp_module_path(module), "[jit]") != 0 &&
           strcmp(kp_module_path(module), "[kernel]") != 0;
}

// The kernel of a .db has names but no layout. If the running one agrees on a name, it is that one.
static struct kp_module *running_twin(struct kp_synthesizer *synthesizer, uint64_t address,
                                      struct kp_module *kernel)
{
    if (!synthesizer->running) {
        struct kp_modules *live = kp_modules_new_live();
        synthesizer->running = kp_modules_kernel(live);
        kp_modules_free(live);
    }
    const char *stored = kp_module_function(kernel, address);
    const char *running = stored ? kp_module_function(synthesizer->running, address) : NULL;
    if (running && strcmp(running, stored) == 0)
        return synthesizer->running;
    warn_of_lost_name(synthesizer, kernel, address);
    return kernel;
}

static void tell_kernel(struct kp_synthesizer *synthesizer, uint64_t address,
                        struct kp_module *kernel)
{
    uint64_t key = kp_hash_add((uintptr_t)kernel, address);
    if (!kernel || kp_map_put(&synthesizer->kernel_addresses, key)->number++ > 0)
        return;
    struct kp_kernel_region own;
    if (kp_kernel_region(kernel, address, &own) && own.kind == KP_REGION_PROGRAM) {
        tell_region(synthesizer, address, kernel);
        return;
    }
    if (!kp_kernel_region(kernel, 0, &(struct kp_kernel_region){0}))
        kernel = running_twin(synthesizer, address, kernel);
    // The core comes first, even if no row is in it: it shows which boot this was.
    tell_region(synthesizer, 0, kernel);
    tell_region(synthesizer, address, kernel);
}

// Widens a page to its segment of the file. False if the file is not at hand.
static bool widen_to_segment(struct kp_mapping *mapping, uint64_t address)
{
    uint64_t vaddr, start, end;
    if (!mapping->module || !kp_module_vaddr(mapping->module, address - mapping->bias, &vaddr) ||
        !kp_module_segment(mapping->module, vaddr, &start, &end) || vaddr - start > address)
        return false;
    mapping->start = KP_MIN(mapping->start, (address - (vaddr - start)) & -PAGE_BYTES);
    mapping->end = KP_MAX(mapping->end, (address + (end - vaddr) + PAGE_BYTES - 1) & -PAGE_BYTES);
    return true;
}

// Widens a page that lies in a gap, as far as the guess and the gap go.
static void widen_in_gap(struct kp_mapping *mapping, const struct kp_space *space)
{
    uint64_t start = mapping->start & -DATA_GUESS_BYTES, end = start + DATA_GUESS_BYTES;
    if (mapping->bias <= mapping->start)
        start = KP_MAX(start, mapping->bias);
    KP_VEC_EACH (other, &space->current) {
        if (other->start < mapping->end)
            start = KP_MAX(start, other->end);
        if (other->end > mapping->start)
            end = KP_MIN(end, other->start);
    }
    mapping->start = KP_MIN(mapping->start, start);
    mapping->end = KP_MAX(mapping->end, end);
}

// The true extent of a mapping is not known, so a guess must spare the row's other addresses.
static struct kp_mapping guess_mapping(const struct kp_synthesizer *synthesizer,
                                       const struct kp_space *space, uint64_t address,
                                       struct kp_location location, bool is_code)
{
    struct kp_mapping mapping = {.start = address & -PAGE_BYTES,
                                 .end = (address & -PAGE_BYTES) + PAGE_BYTES,
                                 .bias = location.bias,
                                 .module = kp_module_retain(location.module),
                                 .executable = is_code};
    if (!widen_to_segment(&mapping, address) && !is_code && location.module)
        widen_in_gap(&mapping, space);
    KP_VEC_EACH (other, &synthesizer->in_row) {
        if (other->location.module == location.module && other->location.bias == location.bias &&
            other->is_code <= is_code)
            continue;
        if (other->address < address)
            mapping.start = KP_MAX(mapping.start, other->address + 1);
        else if (other->address > address)
            mapping.end = KP_MIN(mapping.end, other->address);
    }
    return mapping;
}

static const char *path_of(struct kp_module *module)
{
    if (!module)
        return "[unknown]";
    const char *path = kp_module_path(module);
    return strcmp(path, "[jit]") == 0 || strcmp(path, "[anon]") == 0 ? "//anon" : path;
}

void kp_synthesizer_location(struct kp_synthesizer *synthesizer, uint64_t address,
                             struct kp_location location, bool is_code)
{
    bool follows_call = location.flags & KP_LOCATION_RETURN;
    if (is_code && location.module && !kp_location_is_script(location) &&
        has_no_file(location.module) && !kp_is_script_path(kp_module_path(location.module)))
        warn_of_lost_name(synthesizer, location.module, address - location.bias - follows_call);
    if (location.flags & KP_LOCATION_KERNEL) {
        tell_kernel(synthesizer, address - follows_call, location.module);
        return;
    }
    // A perf map goes by address.
    if (location.module && kp_module_is_jit(location.module))
        location.bias = 0;
    struct kp_map_entry *entry = kp_map_put(&synthesizer->spaces, (uint32_t)synthesizer->stamp.pid);
    struct kp_space *space = entry->pointer =
        entry->pointer ? entry->pointer : kp_space_new(NULL, 0);
    const struct kp_mapping *known = kp_space_find(space, address, UINT64_MAX);
    bool is_right = !location.module;
    if (known)
        is_right =
            known->module == location.module &&
            (!location.module || (known->bias == location.bias && known->executable >= is_code));
    if (!is_right && address < -DATA_GUESS_BYTES) {
        struct kp_mapping mapping = guess_mapping(synthesizer, space, address, location, is_code);
        tell_mapping(synthesizer, &mapping, path_of(location.module),
                     location.module ? kp_module_build_id(location.module) : NULL);
        kp_space_map(space, mapping);
        kp_space_forget(space, UINT64_MAX);
        synthesizer->revision++;
    }
    KP_VEC_PUSH(&synthesizer->in_row, (struct told_address){address, location, is_code});
}

uint64_t kp_synthesizer_revision(const struct kp_synthesizer *synthesizer)
{
    return ((uint64_t)synthesizer->revision + 1) << 32 | (uint32_t)synthesizer->stamp.pid;
}

uint64_t kp_synthesizer_frame(struct kp_synthesizer *synthesizer, uint64_t address,
                              struct kp_location location)
{
    const char *label = kp_stub_label(location.module);
    label = label ? label : kp_code_kind_language(kp_location_kind(location));
    if (location.module && label) {
        struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
        size_t count = kp_module_frames(location.module, address - location.bias, frames);
        KP_AUTO_FREE char *path = kp_script_path(label, &frames[count - 1]);
        struct kp_map *pages = &synthesizer->script_pages;
        struct kp_map_entry *entry = kp_map_put(pages, kp_hash_bytes(path, strlen(path)));
        if (!entry->pointer) {
            struct script_page page = {kp_stored_new(path, NULL),
                                       SCRIPT_PAGES + pages->count * PAGE_BYTES};
            entry->pointer = kp_memdup(&page, sizeof(page));
        }
        const struct script_page *page = entry->pointer;
        location.module = page->module;
        location.bias = page->start;
        address = page->start + KP_SCRIPT_PATH_OFFSET;
    }
    kp_synthesizer_location(synthesizer, address, location, true);
    return address;
}
