#include "symbol/script_path.h"

#include "base/memory.h"
#include "symbol/kind.h"

#include <inttypes.h>
#include <string.h>

// The most of a name, so that both fit into a path.
#define NAME_BYTES 2000

const char *kp_stub_label(const struct kp_module *module)
{
    const char *path = module ? kp_module_path(module) : "";
    if (strcmp(path, KP_JVM_STUB_MODULE) == 0)
        return "jvm";
    return strcmp(path, KP_LUA_STUB_MODULE) == 0 ? "C" : NULL;
}

char *kp_script_path(const char *language, const struct kp_source_frame *frame)
{
    const char *func = frame->func ? frame->func : "[unknown]";
    int func_size = (int)KP_MIN(strcspn(func, "\t"), (size_t)NAME_BYTES);
    return kp_format("[%s] %.*s\t%.*s:%" PRIu32, language, func_size, func, NAME_BYTES,
                     frame->file ? frame->file : "", frame->line);
}

static const struct kind {
    const char *module_name, *language;
} KINDS[] = {{"[python]", "python"},
             {"[lua]", "lua"},
             {"[java]", "java"},
             {KP_JVM_STUB_MODULE, NULL},
             {KP_LUA_STUB_MODULE, NULL}};

static const struct kind *kind_of(const char *path)
{
    for (size_t i = 0; path[0] == '[' && i < KP_COUNT(KINDS); i++) {
        size_t size = strlen(KINDS[i].module_name);
        if (strncmp(path, KINDS[i].module_name, size) == 0 && path[size] == ' ')
            return &KINDS[i];
    }
    return NULL;
}

bool kp_is_script_path(const char *path)
{
    return kind_of(path);
}

// A recording may have tens of thousands, so each is one small block.
struct page {
    struct kp_module module;
    const char *file; // within `func`; NULL if it is unknown
    uint32_t line;
    char func[];
};

static const char *function_at(struct kp_module *module, uint64_t offset)
{
    // A native caller is looked up by the byte before its address.
    bool is_frame = offset == KP_SCRIPT_PATH_OFFSET ||
                    (offset == KP_SCRIPT_PATH_OFFSET - 1 && !module->language);
    return is_frame ? ((struct page *)module)->func : NULL;
}

static size_t frames_at(struct kp_module *module, uint64_t offset, struct kp_source_frame *frames)
{
    const struct page *page = (struct page *)module;
    frames[0] = (struct kp_source_frame){0};
    if (function_at(module, offset))
        frames[0] = (struct kp_source_frame){
            .func = page->func, .symbol = page->func, .file = page->file, .line = page->line};
    return 1;
}

struct kp_module *kp_script_path_module(const char *path)
{
    static const struct kp_module_kind PAGE = {.function = function_at, .frames = frames_at};
    const struct kind *kind = kind_of(path);
    const char *func = kind ? path + strlen(kind->module_name) + 1 : NULL;
    const char *tab = func ? strchr(func, '\t') : NULL;
    const char *colon = tab ? strrchr(tab, ':') : NULL;
    if (!colon)
        return NULL;
    size_t size = (size_t)(colon - func);
    struct page *page = kp_module_new(sizeof(*page) + size + 1, &PAGE, kind->module_name);
    page->module.language = kind->language;
    memcpy(page->func, func, size);
    page->func[tab - func] = '\0';
    page->file = colon > tab + 1 ? page->func + (tab + 1 - func) : NULL;
    page->line = (uint32_t)strtoul(colon + 1, NULL, 10);
    return &page->module;
}
