#include "stack/advice.h"

#include "base/capability.h"
#include "base/console.h"
#include "base/memory.h"
#include "stack/symbolizer.h"
#include "symbol/names.h"
#include "symbol/paths.h"

#include <fnmatch.h>

enum {
    NOTABLE_ROWS = 10,
    NOTABLE_PERCENT = 20
};

#define PRIVILEGE "run as root, or with CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE"

static const struct runtime {
    const char *name;
    const char *files[3]; // patterns
    bool is_walked;       // the walker gives its frames
    bool interprets;      // its functions mostly run in code that has native names
    const char *remedy;
    bool always_compiles; // some of its code, unasked
} RUNTIMES[] = {
    {"Python",
     {"python", "python[0-9]*", "libpython*"},
     true,
     true,
     PRIVILEGE ", to see them in every stack",
     false},
    {"LuaJIT",
     {"luajit*", "libluajit*"},
     true,
     true,
     PRIVILEGE ", to see Lua's functions in every stack",
     true},
    {"Java",
     {"libjvm.so"},
     true,
     false,
     "Java's methods are named in stacks taken as root; else run `jcmd PID Compiler.perfmap` "
     "before it ends",
     true},
    {"Node",
     {"node", "nodejs", "libnode.so*"},
     false,
     false,
     "start Node with --perf-basic-prof --interpreted-frames-native-stack",
     true},
    {".NET", {"libcoreclr.so"}, false, false, "start .NET with DOTNET_PerfMapEnabled=1", true},
    {"Ruby",
     {"ruby", "ruby[0-9]*", "libruby*"},
     false,
     true,
     "start Ruby 3.3 or later with --yjit --yjit-perf, which names the methods that it compiles",
     false},
    {"PHP",
     {"php", "php[-0-9]*", "libphp*"},
     false,
     true,
     "set opcache.jit=function, opcache.jit_buffer_size=64M and opcache.jit_debug=0x10 (for the "
     "command line also opcache.enable_cli=1), which names the functions that PHP compiles",
     false},
};

static const struct runtime *runtime_of(const struct kp_module *module)
{
    const char *name = module ? kp_path_base(kp_module_path(module)) : "";
    for (const struct runtime *runtime = RUNTIMES; runtime < RUNTIMES + KP_COUNT(RUNTIMES);
         runtime++) {
        for (size_t i = 0; i < KP_COUNT(runtime->files) && runtime->files[i]; i++) {
            if (fnmatch(runtime->files[i], name, 0) == 0)
                return runtime;
        }
    }
    return NULL;
}

const char *kp_advice_for_jit(const struct kp_stacks *stacks)
{
    const struct runtime *found = NULL;
    for (uint32_t id = 1; id < kp_stacks_location_count(stacks); id++) {
        const struct runtime *runtime = runtime_of(kp_stacks_get_location(stacks, id).module);
        if (runtime && (!found || (found->interprets && !runtime->interprets)))
            found = runtime;
    }
    return found && !(found->is_walked && found->interprets && kp_has_capability(CAP_PERFMON))
               ? found->remedy
               : "have the runtime write /tmp/perf-PID.map (node --perf-basic-prof, python -X "
                 "perf)";
}

void kp_advise_on_interpreters(const struct kp_column *column)
{
    const struct kp_stacks *stacks = kp_stacks_of(column->dictionary);
    bool may_walk = kp_may_load_bpf();
    KP_AUTO_FREE const struct runtime **by_location =
        kp_alloc(kp_stacks_location_count(stacks), sizeof(void *));
    bool has_any = false, has_jit = false;
    for (uint32_t id = 1; id < kp_stacks_location_count(stacks); id++) {
        const struct kp_module *module = kp_stacks_get_location(stacks, id).module;
        has_jit |= module && kp_module_is_jit(module);
        const struct runtime *runtime = runtime_of(module);
        if (runtime && runtime->interprets && !(runtime->is_walked && may_walk))
            has_any = (by_location[id] = runtime);
    }
    size_t counts[KP_COUNT(RUNTIMES)] = {0};
    for (size_t row = 0; has_any && row < column->count; row++) {
        const struct runtime *runtime = by_location[kp_column_leaf(column, row).location];
        if (runtime)
            counts[runtime - RUNTIMES]++;
    }
    for (size_t i = 0; i < KP_COUNT(RUNTIMES); i++) {
        // Compiled code mostly shows that the advice has been taken.
        if (has_jit && !RUNTIMES[i].always_compiles)
            continue;
        if (counts[i] >= NOTABLE_ROWS && counts[i] * 100 >= column->count * NOTABLE_PERCENT)
            kp_warn("the stacks show %s's interpreter, and not the functions that it ran\n  %s",
                    RUNTIMES[i].name, RUNTIMES[i].remedy);
    }
}
