// libdw joins a skeleton only to a file that it opens by the skeleton's own words, in our root,
// and then maps. So we read the .dwo ourselves, and for a moment write the name of a copy in memory
// over the name in our image of the skeleton.
#include "symbol/dwarf/split.h"

#include "base/memory.h"
#include "symbol/dwarf/package.h"
#include "symbol/elf/image.h"
#include "symbol/paths.h"

#include <dwarf.h>
#include <string.h>

static bool read_dwo(struct kp_image *image, int root, const char *path)
{
    static const char *const sections[] = {
        ".debug_info.dwo",     ".debug_abbrev.dwo",   ".debug_str.dwo", ".debug_str_offsets.dwo",
        ".debug_rnglists.dwo", ".debug_loclists.dwo", ".debug_loc.dwo", NULL};
    KP_AUTO_BINARY struct kp_binary *file = kp_binary_open(kp_path_open(root, path), true);
    return file && kp_image_build(image, file, sections);
}

static struct kp_binary *copy_of(Dwarf_Die *unit, const struct kp_image *package, int root,
                                 const char *path)
{
    struct kp_image image = {0};
    uint64_t id;
    bool is_packed = package->elf &&
                     dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0 &&
                     kp_package_extract(package, id, &image);
    if (!is_packed && !read_dwo(&image, root, path))
        return NULL;
    struct kp_binary *copy = kp_binary_from_bytes(image.bytes, image.size);
    kp_image_free(&image);
    return copy;
}

// As libdw finds it.
static const char *dwo_name(Dwarf_Die *unit, Dwarf_Attribute *attribute)
{
    bool has_name = dwarf_attr(unit, DW_AT_dwo_name, attribute) ||
                    dwarf_attr(unit, DW_AT_GNU_dwo_name, attribute);
    return has_name ? dwarf_formstring(attribute) : NULL;
}

bool kp_split_follow(Dwarf_Die *unit, const struct kp_image *package, const char *directory,
                     int root)
{
    Dwarf_Attribute attribute;
    char *name = (char *)dwo_name(unit, &attribute);
    if (!name)
        return true;
    KP_AUTO_FREE char *path =
        name[0] == '/' || !directory ? kp_strdup(name) : kp_format("%s/%s", directory, name);
    KP_AUTO_BINARY struct kp_binary *copy = copy_of(unit, package, root, path);
    if (!copy)
        return false;

    // A longer name runs at most into the image's padding. One that stands among the attributes
    // must keep its length, which slashes make up.
    KP_AUTO_FREE char *link = kp_format("/proc/self/fd/%d", copy->fd);
    size_t name_size = strlen(name) + 1, link_size = strlen(link) + 1;
    bool is_inline = dwarf_whatform(&attribute) == DW_FORM_string;
    if (is_inline && name_size < link_size)
        return false;
    size_t size = is_inline ? name_size : link_size;
    KP_AUTO_FREE char *saved = kp_memdup(name, size);
    memset(name, '/', size);
    memcpy(name + size - link_size, link, link_size);
    Dwarf_Die split = {0};
    if (dwo_name(unit, &attribute) == name)
        dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    memcpy(name, saved, size);
    if (split.addr)
        *unit = split;
    return split.addr;
}
