#include "symbol/object/search.h"

#include "base/console.h"
#include "base/memory.h"
#include "base/scan.h"
#include "base/sysfs.h"
#include "symbol/object/debuginfod.h"
#include "symbol/paths.h"

#include <elfutils/libdwelf.h>
#include <libdeflate.h>
#include <string.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define RECORDED_ID_DIGITS 40
#define MAX_PACKED_SIZE (64 << 20)
#define MAX_CHECKED_SIZE (UINT64_C(8) << 30)

struct hunt {
    const struct kp_search *search;
    const char *build_id;
    const char *section; // that the file must have; NULL for one with the loaded bytes
    bool is_supplement;  // of DWARF 5, whose checksum stands for `build_id`
    bool needs_no_proof;
    bool has_checksum;
    uint32_t checksum;
    struct kp_binary *found;
};

static bool has_checksum(const struct kp_binary *binary, uint32_t wanted)
{
    char block[65536];
    uint32_t checksum = 0;
    for (uint64_t at = 0; at < binary->size; at += sizeof block) {
        size_t size = KP_MIN(sizeof block, binary->size - at);
        if (binary->size > MAX_CHECKED_SIZE || !kp_binary_read(binary, at, block, size))
            return false;
        checksum = libdeflate_crc32(checksum, block, size);
    }
    return checksum == wanted;
}

// What ties a file to the one that holds its shared DWARF.
struct shared_link {
    char *path; // NULL if there is none
    char id[KP_BUILD_ID_TEXT];
};

// Both files have a .debug_sup (DWARF 5, section 7.3.6).
static struct shared_link read_debug_sup(const struct kp_binary *binary, bool of_supplement)
{
    size_t size = 0;
    KP_AUTO_FREE char *section = kp_binary_load(binary, ".debug_sup", &size);
    struct kp_scan scan = kp_scan_of((struct kp_bytes){section, size});
    kp_scan_part(&scan, 2); // the version
    bool is_supplement = kp_scan_u8(&scan);
    const char *path = kp_scan_string(&scan);
    struct kp_bytes checksum = kp_scan_bytes(&scan, kp_scan_uleb(&scan));
    struct shared_link link = {0};
    if (!scan.overrun && is_supplement == of_supplement) {
        link.path = kp_strdup(path);
        kp_build_id_format(link.id, checksum.data, checksum.size);
    }
    return link;
}

// GNU's older form is a path and a build id.
static struct shared_link read_altlink(const struct kp_binary *binary)
{
    size_t size = 0;
    KP_AUTO_FREE char *section = kp_binary_load(binary, ".gnu_debugaltlink", &size);
    struct kp_scan scan = kp_scan_of((struct kp_bytes){section, size});
    const char *path = kp_scan_string(&scan);
    struct shared_link link = {.path = scan.overrun ? NULL : kp_strdup(path)};
    kp_build_id_format(link.id, scan.at, kp_scan_left(&scan));
    return link;
}

static bool is_wanted(const struct hunt *hunt, const struct kp_binary *binary)
{
    struct kp_extent extent;
    if (!kp_binary_locate(binary, hunt->section ? hunt->section : ".text", &extent))
        return false;
    if (hunt->is_supplement) {
        struct shared_link link = read_debug_sup(binary, true);
        KP_AUTO_FREE char *path = link.path;
        return path && strcmp(link.id, hunt->build_id) == 0;
    }
    // A recording keeps the first 20 bytes of an id, and some pad a shorter one with zeros.
    size_t length = KP_MIN(strlen(binary->build_id), strlen(hunt->build_id));
    const char *rest = hunt->build_id + length;
    if (hunt->build_id[0])
        return length > 0 && strncmp(binary->build_id, hunt->build_id, length) == 0 &&
               rest[strspn(rest, "0")] == '\0' &&
               (!binary->build_id[length] || length == RECORDED_ID_DIGITS);
    return hunt->has_checksum ? has_checksum(binary, hunt->checksum) : hunt->needs_no_proof;
}

// Takes over `fd`.
static struct kp_binary *open_candidate(const struct hunt *hunt, int fd)
{
    size_t size = 0;
    KP_AUTO_FREE char *bytes =
        hunt->search->may_be_packed ? kp_path_read(fd, MAX_PACKED_SIZE, &size) : NULL;
    struct kp_binary *unpacked = bytes ? kp_binary_unpack(bytes, size) : NULL;
    if (!unpacked)
        return kp_binary_open(fd, true);
    kp_fd_close(&fd);
    return unpacked;
}

// Takes over `fd` and `path`.
static void consider(struct hunt *hunt, int fd, char *path, int root)
{
    struct kp_binary *binary = open_candidate(hunt, fd);
    if (binary && is_wanted(hunt, binary)) {
        hunt->found = binary;
        binary->path = path;
        binary->root = root;
    } else {
        kp_binary_close(&binary);
        free(path);
    }
}

// These three take over `path`.
static void try_in(struct hunt *hunt, int root, char *path)
{
    consider(hunt, hunt->found ? -1 : kp_path_open(root, path), path, root);
}

// In one of our own stores of debug files, which what a module names must not lead out of.
static void try_ours(struct hunt *hunt, char *path)
{
    if (strstr(path, "/../"))
        free(path);
    else
        try_in(hunt, KP_OWN_ROOT, path);
}

// For a path under DEBUG_DIRECTORY.
static void try_both_roots(struct hunt *hunt, char *path)
{
    if (hunt->search->root != KP_OWN_ROOT)
        try_in(hunt, hunt->search->root, kp_strdup(path));
    try_ours(hunt, path);
}

static void try_directory(struct hunt *hunt, const char *path)
{
    const char *directory = hunt->search->directory, *id = hunt->build_id;
    if (!directory)
        return;
    if (id[0]) {
        try_ours(hunt, kp_format("%s/.build-id/%.2s/%s.debug", directory, id, id + 2));
        try_ours(hunt, kp_format("%s/.build-id/%.2s/%s", directory, id, id + 2));
        // The caches of perf and of debuginfod.
        try_ours(hunt, kp_format("%s/.build-id/%.2s/%s/debug", directory, id, id + 2));
        try_ours(hunt, kp_format("%s/.build-id/%.2s/%s/elf", directory, id, id + 2));
        try_ours(hunt, kp_search_perf_cache(directory, id, "vdso"));
        try_ours(hunt, kp_format("%s/%s/debuginfo", directory, id));
        try_ours(hunt, kp_format("%s/%s/executable", directory, id));
        try_ours(hunt,
                 kp_format("%s" DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", directory, id, id + 2));
    }
    try_ours(hunt, kp_format("%s/%s", directory, path));
    try_ours(hunt, kp_format("%s/%s.debug", directory, path));
    try_ours(hunt, kp_format("%s/%s", directory, kp_path_base(path)));
    try_ours(hunt, kp_format("%s/%s.debug", directory, kp_path_base(path)));
}

char *kp_search_perf_cache(const char *directory, const char *id, const char *name)
{
    directory = directory ? directory : secure_getenv("PERF_BUILDID_DIR");
    const char *home = directory ? directory : secure_getenv("HOME");
    if (!id[0] || !home)
        return NULL;
    return kp_format("%s%s/.build-id/%.2s/%s%s%s", home, directory ? "" : "/.debug", id, id + 2,
                     name[0] ? "/" : "", name);
}

static void try_perf_cache(struct hunt *hunt)
{
    // In an old cache the entry is the file itself.
    static const char *const NAMES[] = {"elf", "debug", "vdso", ""};
    for (size_t i = 0; !hunt->found && i < KP_COUNT(NAMES); i++) {
        char *path = kp_search_perf_cache(NULL, hunt->build_id, NAMES[i]);
        if (path)
            try_in(hunt, KP_OWN_ROOT, path);
    }
}

static void try_build_id(struct hunt *hunt)
{
    const char *id = hunt->build_id;
    if (id[0])
        try_both_roots(hunt, kp_format(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id, id + 2));
}

static struct kp_binary *download_or_finish(struct hunt *hunt)
{
    try_perf_cache(hunt);
    if (!hunt->found && hunt->search->may_download && hunt->build_id[0]) {
        char *path = NULL;
        int fd = kp_debuginfod_fetch(hunt->build_id, !hunt->section, hunt->search->path, &path);
        consider(hunt, fd, path, KP_OWN_ROOT);
    }
    kp_path_warn_of_shortage();
    return hunt->found;
}

struct kp_binary *kp_search_loaded(const struct kp_search *search)
{
    struct hunt hunt = {.search = search, .build_id = search->build_id, .needs_no_proof = true};
    try_directory(&hunt, search->path);
    if (search->path[0] == '/')
        try_in(&hunt, search->root, kp_strdup(search->path));
    return download_or_finish(&hunt);
}

// `name` in the directory of `path`. The caller frees it.
static char *beside(const char *path, const char *name)
{
    return kp_format("%.*s%s", (int)(kp_path_base(path) - path), path, name);
}

struct kp_binary *kp_search_debug(const struct kp_search *search, const struct kp_binary *loaded,
                                  const char *section)
{
    struct hunt hunt = {.search = search, .build_id = search->build_id, .section = section};
    const char *link = loaded ? dwelf_elf_gnu_debuglink(loaded->elf, &hunt.checksum) : NULL;
    hunt.has_checksum = link;
    KP_AUTO_FREE char *linked = link ? beside(search->path, link) : NULL;
    try_directory(&hunt, search->path);
    if (link)
        try_directory(&hunt, linked);
    try_build_id(&hunt);
    if (!loaded && search->path[0] == '/')
        try_in(&hunt, search->root, kp_format("%s.debug", search->path));
    if (link) {
        KP_AUTO_FREE char *hidden = kp_format(".debug/%s", link);
        try_in(&hunt, search->root, kp_strdup(linked));
        try_in(&hunt, search->root, beside(search->path, hidden));
        try_both_roots(&hunt, kp_format(DEBUG_DIRECTORY "%s", linked));
    }
    return download_or_finish(&hunt);
}

struct kp_binary *kp_search_shared(const struct kp_search *search, const struct kp_binary *debug)
{
    struct shared_link shared = read_altlink(debug);
    bool is_supplement = !shared.path;
    if (is_supplement)
        shared = read_debug_sup(debug, false);
    KP_AUTO_FREE char *link = shared.path;
    if (!link)
        return NULL;
    struct hunt hunt = {.search = search,
                        .build_id = shared.id,
                        .section = ".debug_str",
                        .is_supplement = is_supplement};
    try_directory(&hunt, link);
    try_build_id(&hunt);
    // A debug file of our own may name others of ours.
    int root = debug->path ? debug->root : search->root;
    const char *debug_path = debug->path ? debug->path : search->path;
    try_in(&hunt, root, link[0] == '/' ? kp_strdup(link) : beside(debug_path, link));
    KP_AUTO_FREE char *real_path = link[0] == '/' ? NULL : kp_path_of(debug->fd);
    if (real_path)
        try_in(&hunt, root, beside(real_path, link));
    if (!download_or_finish(&hunt))
        kp_warn("some inlined functions of %s have no names: %s is missing\n"
                "  install it, or give its directory as `symbols`",
                search->path, link);
    return hunt.found;
}

struct kp_binary *kp_search_package(const struct kp_search *search, const struct kp_binary *debug)
{
    struct kp_extent extent;
    if (!kp_binary_locate(debug, ".debug_addr", &extent))
        return NULL;
    struct hunt hunt = {
        .search = search, .build_id = "", .section = ".debug_cu_index", .needs_no_proof = true};
    KP_AUTO_FREE char *path = kp_format("%s.dwp", search->path);
    try_directory(&hunt, path);
    try_in(&hunt, search->root, kp_strdup(path));
    if (debug->path) {
        try_in(&hunt, debug->root, kp_format("%s.dwp", debug->path));
        try_in(&hunt, debug->root, beside(debug->path, kp_path_base(path)));
    }
    try_both_roots(&hunt, kp_format(DEBUG_DIRECTORY "%s", path));
    return hunt.found;
}

struct kp_binary *kp_search_embedded(const struct kp_binary *loaded)
{
    size_t size = 0;
    KP_AUTO_FREE char *packed = kp_binary_load(loaded, ".gnu_debugdata", &size);
    return packed ? kp_binary_unpack(packed, size) : NULL;
}
