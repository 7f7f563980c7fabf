// The inside of an ELF module, for object.c and content.c.
#pragma once

#include "symbol/elf/image.h"
#include "symbol/elf/symtab.h"
#include "symbol/file.h"
#include "symbol/kind.h"
#include "symbol/object/search.h"
#include "symbol/source_file.h"

struct kp_object {
    struct kp_module module;
    struct kp_file *file;
    char *directory;
    char build_id[KP_BUILD_ID_TEXT];
    bool is_own_vdso, may_search;
    bool is_debug_only; // `binary` is the debug file, so there are names and no code
    struct kp_build_time built;
    bool tried_content, tried_symbols, tried_source, tried_types, tried_debug_frame;
    bool has_symbols; // they were read, and the file was checked afterwards

    // What has been found, and is yet to be read or checked.
    struct {
        struct kp_binary *loaded, *debug;
        struct kp_source_index *source;
    } unread;

    struct kp_binary *binary;
    KP_VEC(GElf_Phdr) segments;
    struct kp_map pages;  // that have been read, by their offsets
    KP_VEC(char *) slabs; // which hold them
    size_t free_pages;    // at the start of the last
    struct kp_image debug_frame;
    struct kp_symtab symtab;
    struct kp_golang *golang;
    struct kp_source_index *source;
    // Lines do without the sections on variables. This is `source` if types were asked for first.
    struct kp_source_index *typed_source;
    struct kp_types *types;
    struct kp_module_slot accesses;
};

extern const struct kp_module_kind kp_object_kind;

// Opens the file, unless that was tried. Returns whether there is a `binary`.
bool kp_object_load_content(struct kp_object *object);
// NULL unless `module` is an ELF file whose content is at hand.
struct kp_object *kp_object_with_content(struct kp_module *module);
// A second view of the file, which takes what libelf caches for it along when it is closed.
struct kp_binary *kp_object_view_content(struct kp_object *object);

// Warns if the file has been overwritten since it was mapped.
bool kp_object_is_intact(const struct kp_object *object);

// Where to look for the files that belong to it.
struct kp_search kp_object_search(const struct kp_object *object, bool may_download);
// Takes the time of one of those for that of its build, if it is the earliest.
void kp_object_note_build_time(struct kp_object *object, const struct kp_binary *binary);

// As kp_module_vaddr and kp_module_offset.
bool kp_object_vaddr(struct kp_module *module, uint64_t offset, uint64_t *vaddr);
bool kp_object_offset(struct kp_module *module, uint64_t vaddr, uint64_t *offset);
