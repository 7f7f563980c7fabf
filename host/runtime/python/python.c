// Recognises CPython, and finds its version and layout. All of that comes from its file, so it
// works from the moment at which that is mapped, and needs no right to read the process.
#include "runtime/python/python.h"

#include "runtime/python/layouts.h"
#include "runtime/python/splice.h"
#include "symbol/names.h"
#include "symbol/object/object.h"
#include "symbol/paths.h"

_Static_assert(sizeof(struct python_process) < KP_RUNTIME_DATA_WORDS * sizeof(__u64), "too large");

// Any program may have the interpreter linked in, but of libraries only its own are looked at.
static bool recognises(struct kp_module *module)
{
    const char *path = kp_module_path(module), *name = kp_path_base(path);
    if (path[0] != '/' ||
        (strstr(name, ".so") && strncmp(name, "libpython", strlen("libpython")) != 0))
        return false;
    return kp_runtime_export(module, "PyEval_EvalFrameEx").vaddr;
}

static bool read_file(struct kp_module *module, uint64_t vaddr, void *bytes, size_t size)
{
    uint64_t offset;
    return vaddr && kp_module_offset(module, vaddr, &offset) &&
           kp_module_read(module, offset, bytes, size);
}

// The second number of Python 3's version; 0 if it is older than 3.9. Before Py_Version came, each
// version is known by a function that it added.
static unsigned minor_version(struct kp_module *module)
{
    uint64_t version;
    if (read_file(module, kp_runtime_export(module, "Py_Version").vaddr, &version, sizeof(version)))
        return version >> 24 == 3 ? version >> 16 & 0xff : 0;
    if (kp_runtime_export(module, "PyGC_Enable").vaddr)
        return 10;
    return kp_runtime_export(module, "PyFrame_GetBack").vaddr ? 9 : 0;
}

static void warn_of_version(struct kp_module *module, unsigned minor)
{
    const char *named = strstr(kp_path_base(kp_module_path(module)), "python");
    named = named ? named + strlen("python") : "";
    int digits = (int)strspn(named, "0123456789.");
    digits -= digits > 0 && named[digits - 1] == '.';
    KP_AUTO_FREE char *version = minor        ? kp_format("Python 3.%u", minor)
                                 : digits > 1 ? kp_format("Python %.*s", digits, named)
                                              : kp_strdup("Python 3.8 or older");
    kp_runtime_warn_unknown(version, "Python 3.9 to 3.14");
}

// What is the same in every process that has one file.
struct build {
    struct python_layout layout;
    struct kp_export runtime;
    struct kp_export loop;
};

static bool read_build(struct kp_module *module, struct build *build)
{
    build->runtime = kp_runtime_export(module, "_PyRuntime");
    build->loop = kp_runtime_export(module, "_PyEval_EvalFrameDefault");
    __u64 description[KP_PYTHON_DESCRIPTION_BYTES / sizeof(__u64)];
    if (!read_file(module, build->runtime.vaddr, description, sizeof(description)))
        memset(description, 0, sizeof(description));
    unsigned minor = minor_version(module);
    if (build->runtime.vaddr && kp_python_layout(minor, description, &build->layout))
        return true;
    warn_of_version(module, minor);
    return false;
}

static enum kp_attach_outcome attach(const struct kp_runtime_view *view,
                                     const struct kp_mapping *mapping, void *data, void **state)
{
    struct build build;
    if (!read_build(mapping->module, &build))
        return KP_ATTACH_NEVER;
    struct python_process process = {kp_runtime_address(mapping, build.runtime.vaddr),
                                     build.layout};
    if (!process.runtime)
        return KP_ATTACH_NEVER;
    memcpy(data, &process, sizeof(process));

    struct kp_python *python = *state = KP_NEW(struct kp_python);
    *python = (struct kp_python){
        .codes = {.layout = build.layout,
                  .functions = {.kind = KP_CODE_PYTHON, .module_name = "[python]"}},
        .marks = {.kind = KP_CODE_NATIVE, .module_name = "[python]"},
        .module = mapping->module,
        .loop_start = kp_runtime_address(mapping, build.loop.vaddr),
        .loop_size = build.loop.size,
    };
    kp_script_functions_place(&python->codes.functions, view->pid);
    return KP_ATTACH_DONE;
}

static void detach(void *state)
{
    struct kp_python *python = state;
    kp_python_codes_free(&python->codes);
    kp_script_functions_free(&python->marks);
    kp_map_free(&python->loop_callers);
    free(python);
}

const struct kp_runtime kp_python_runtime = {
    .id = KP_RUNTIME_PYTHON,
    .recognises = recognises,
    .attach = attach,
    .is_known_by_file = true,
    .splice = kp_python_splice,
    .detach = detach,
};
