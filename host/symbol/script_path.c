#include "symbol/script_path.h"

#include "base/memory.h"
#include "symbol/kind.h"
#include "symbol/stored.h"

#include <inttypes.h>
#include <string.h>

// The most of a name, so that both fit into a path.
#define NAME_BYTES 2000

bool kp_is_stub_module(const struct kp_module *module)
{
    return module && strcmp(kp_module_path(module), KP_STUB_MODULE) == 0;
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
} KINDS[] = {{"[python]", "python"}, {"[lua]", "lua"}, {"[java]", "java"}, {KP_STUB_MODULE, NULL}};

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

struct kp_module *kp_script_path_module(const char *path)
{
    const struct kind *kind = kind_of(path);
    if (!kind)
        return NULL;
    KP_AUTO_FREE char *func = kp_strdup(path + strlen(kind->module_name) + 1);
    char *file = strchr(func, '\t');
    char *line = file ? strrchr(file, ':') : NULL;
    if (!line)
        return NULL;
    *file++ = *line++ = '\0';
    struct kp_source_frame frame = {
        .func = func, .file = *file ? file : NULL, .line = (uint32_t)strtoul(line, NULL, 10)};
    struct kp_module *module = kp_stored_new(kind->module_name, NULL);
    module->language = kind->language;
    // A native caller is looked up by the byte before its address.
    for (uint64_t offset = KP_SCRIPT_PATH_OFFSET - !module->language;
         offset <= KP_SCRIPT_PATH_OFFSET; offset++)
        kp_stored_add_code(module, &(struct kp_stored_code){.offset = offset,
                                                            .module_name = kind->module_name,
                                                            .has_symbol = true,
                                                            .frames = &frame,
                                                            .frame_count = 1});
    return module;
}
