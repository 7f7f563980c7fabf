#include "symbol/stored.h"

#include "symbol/kind.h"
#include "symbol/paths.h"
#include "symbol/string_pool.h"

#include <unistd.h>

struct meaning {
    const char *module_name;
    const char *function;
    const char *variable;
    uint64_t within;
    uint32_t first_frame;
    uint32_t frame_count;
    // Of the address at this offset, and of the one after it that follows a call.
    const char *labels[2];
    uint64_t vaddrs[2];
    bool has_vaddr[2];
};

// What is stored of a kp_source_frame.
struct frame {
    const char *func;
    const char *file;
    uint32_t line;
};

struct stored {
    struct kp_module module;
    const char *build_id;
    struct kp_module *file;
    struct kp_build_time loaded; // zero if it is not known
    struct kp_string_pool strings;
    KP_VEC(struct meaning) meanings;
    KP_VEC(struct frame) frames;
    struct kp_map meaning_ids; // from 1, by offset
};

static const char *keep(struct stored *stored, const char *text)
{
    return text ? kp_string_pool_intern(&stored->strings, text, strlen(text)) : NULL;
}

static const struct meaning *meaning_at(struct kp_module *module, uint64_t offset)
{
    static const struct meaning none;
    const struct stored *stored = (struct stored *)module;
    const struct kp_map_entry *entry = kp_map_find(&stored->meaning_ids, offset);
    return entry ? &stored->meanings.items[entry->number - 1] : &none;
}

static const char *name_at(struct kp_module *module, uint64_t offset)
{
    const char *name = meaning_at(module, offset)->module_name;
    return name ? name : kp_path_base(module->path);
}

static bool vaddr_at(struct kp_module *module, uint64_t offset, uint64_t *vaddr)
{
    for (uint64_t after = 0; after <= KP_MIN(offset, 1); after++) {
        const struct meaning *meaning = meaning_at(module, offset - after);
        if (meaning->has_vaddr[after]) {
            *vaddr = meaning->vaddrs[after];
            return true;
        }
    }
    return false;
}

static const char *function_at(struct kp_module *module, uint64_t offset)
{
    return meaning_at(module, offset)->function;
}

static const char *variable_at(struct kp_module *module, uint64_t offset, uint64_t *within)
{
    const struct meaning *meaning = meaning_at(module, offset);
    *within = meaning->within;
    return meaning->variable;
}

static size_t frames_at(struct kp_module *module, uint64_t offset, struct kp_source_frame *frames)
{
    const struct meaning *meaning = meaning_at(module, offset);
    frames[0] = (struct kp_source_frame){0};
    for (uint32_t i = 0; i < meaning->frame_count; i++) {
        struct frame frame = ((struct stored *)module)->frames.items[meaning->first_frame + i];
        frames[i] = (struct kp_source_frame){.func = frame.func,
                                             .symbol = frame.func,
                                             .file = frame.file,
                                             .line = frame.line,
                                             .inlined = i + 1 < meaning->frame_count};
    }
    const struct kp_build_time *loaded = &((struct stored *)module)->loaded;
    if (loaded->modified_ns)
        frames[0].built = loaded;
    return KP_MAX(meaning->frame_count, 1);
}

static const char *build_id_of(struct kp_module *module)
{
    return ((struct stored *)module)->build_id;
}

static void clear(struct kp_module *module)
{
    struct stored *stored = (struct stored *)module;
    kp_string_pool_free(&stored->strings);
    kp_module_release(stored->file);
    if (stored->loaded.modified_ns && module->root >= 0)
        close(module->root);
    KP_VEC_FREE(&stored->meanings);
    KP_VEC_FREE(&stored->frames);
    kp_map_free(&stored->meaning_ids);
}

static const struct kp_module_kind stored_kind = {
    .name = name_at,
    .vaddr = vaddr_at,
    .function = function_at,
    .data_symbol = variable_at,
    .frames = frames_at,
    .build_id = build_id_of,
    .clear = clear,
};

struct kp_module *kp_stored_new(const char *path, const char *build_id)
{
    struct stored *stored = kp_module_new(sizeof(*stored), &stored_kind, path);
    stored->build_id = keep(stored, build_id);
    return &stored->module;
}

void kp_stored_place_sources(struct kp_module *module, int root, uint64_t loaded_ns)
{
    module->root = root;
    ((struct stored *)module)->loaded = (struct kp_build_time){loaded_ns, .is_in_place = true};
}

static struct meaning *add_meaning(struct stored *stored, uint64_t offset, const char *module_name)
{
    struct kp_map_entry *entry = kp_map_put(&stored->meaning_ids, offset);
    if (!entry->number) {
        KP_VEC_PUSH(&stored->meanings, (struct meaning){.module_name = keep(stored, module_name)});
        entry->number = stored->meanings.count;
    }
    return &stored->meanings.items[entry->number - 1];
}

void kp_stored_add_code(struct kp_module *module, const struct kp_stored_code *code)
{
    struct stored *stored = (struct stored *)module;
    bool after = code->follows_call && code->offset;
    struct meaning *meaning = add_meaning(stored, code->offset - after, code->module_name);
    if (code->has_vaddr) {
        meaning->vaddrs[after] = code->vaddr;
        meaning->has_vaddr[after] = true;
    }
    const char *outermost = code->frames[code->frame_count - 1].func;
    if (!code->has_symbol)
        meaning->labels[after] = keep(stored, outermost);
    if (meaning->frame_count)
        return;
    meaning->function = code->has_symbol ? keep(stored, outermost) : NULL;
    meaning->first_frame = (uint32_t)stored->frames.count;
    meaning->frame_count = (uint32_t)code->frame_count;
    for (size_t i = 0; i < code->frame_count; i++) {
        const struct kp_source_frame *frame = &code->frames[i];
        const char *func =
            i + 1 < code->frame_count ? keep(stored, frame->func) : meaning->function;
        KP_VEC_PUSH(&stored->frames, (struct frame){func, keep(stored, frame->file), frame->line});
    }
}

void kp_stored_add_data(struct kp_module *module, uint64_t offset, const char *module_name,
                        const char *symbol, uint64_t within)
{
    struct stored *stored = (struct stored *)module;
    // Most addresses, such as those of the heap, need no entry.
    if (!symbol && strcmp(module_name, kp_path_base(module->path)) == 0)
        return;
    struct meaning *meaning = add_meaning(stored, offset, module_name);
    if (!meaning->variable) {
        meaning->variable = keep(stored, symbol);
        meaning->within = within;
    }
}

const char *kp_stored_label(struct kp_module *module, uint64_t offset, bool follows_call)
{
    if (module->kind != &stored_kind)
        return NULL;
    bool after = follows_call && offset;
    return meaning_at(module, offset - after)->labels[after];
}

struct kp_module **kp_stored_file(struct kp_module *module)
{
    return module->kind == &stored_kind ? &((struct stored *)module)->file : NULL;
}
