// Hooks C++'s operators new and delete, which jemalloc and tcmalloc define without calling malloc.
// Exceptions pass through the hooks, which so must have nothing to undo: the malloc that makes an
// exception's object clears `is_in_new`.
#include "report.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

// Every form has up to three arguments, all in registers, so one type of function serves.
typedef void *new_function(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_function(void *block, uintptr_t second, uintptr_t third);

// A C++ library that came with a plugin is not in the global scope, where RTLD_NEXT looks.
static void *find_next(const char *name, const void *caller)
{
    bool was_inside = kp_thread.is_inside;
    kp_thread.is_inside = true;
    void *found = dlsym(RTLD_NEXT, name);
    Dl_info info;
    const char *files[] = {"libstdc++.so.6", "libc++.so.1",
                           !found && dladdr(caller, &info) ? info.dli_fname : ""};
    for (size_t i = 0; !found && i < sizeof(files) / sizeof(*files); i++) {
        // It stays open, since the result is kept.
        void *library = *files[i] ? dlopen(files[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
        found = library ? dlsym(library, name) : NULL;
        dlerror();
    }
    kp_thread.is_inside = was_inside;
    return found;
}

static void *new_by_hand(size_t size, uintptr_t second, uintptr_t third)
{
    (void)second, (void)third;
    return malloc(size);
}

static void *aligned_new_by_hand(size_t size, uintptr_t alignment, uintptr_t third)
{
    (void)third;
    return memalign(alignment, size);
}

static void delete_by_hand(void *block, uintptr_t second, uintptr_t third)
{
    (void)second, (void)third;
    free(block);
}

// Declares `next`, the definition that a hook passes its call on to.
#define FIND_NEXT(type, symbol, by_hand)                                         \
    static __typeof__(type) *_Atomic known;                                      \
    __typeof__(type) *next = atomic_load_explicit(&known, memory_order_relaxed); \
    if (!next) {                                                                 \
        next = find_next(#symbol, __builtin_return_address(0));                  \
        known = next = next ? next : (by_hand);                                  \
    }

#define HOOK_NEW(symbol, by_hand)                                      \
    KP_EXPORT new_function hook##symbol __asm__(#symbol);              \
    void *hook##symbol(size_t size, uintptr_t second, uintptr_t third) \
    {                                                                  \
        FIND_NEXT(new_function, symbol, by_hand)                       \
        if (kp_thread.is_inside | kp_thread.is_in_new)                 \
            return next(size, second, third);                          \
        kp_thread.is_in_new = true;                                    \
        void *block = next(size, second, third);                       \
        kp_thread.is_in_new = false;                                   \
        if (__builtin_expect(kp_draw(size), 0) && block)               \
            kp_report_block(block, size, KP_SITE);                     \
        return block;                                                  \
    }

#define HOOK_DELETE(symbol)                                           \
    KP_EXPORT delete_function hook##symbol __asm__(#symbol);          \
    void hook##symbol(void *block, uintptr_t second, uintptr_t third) \
    {                                                                 \
        FIND_NEXT(delete_function, symbol, delete_by_hand)            \
        kp_before_free(block);                                        \
        next(block, second, third);                                   \
    }

// By the Itanium ABI's mangling: plain, sized, aligned and nothrow.
#define HOOK_FORMS(new, delete)                                       \
    HOOK_NEW(new, new_by_hand)                                        \
    HOOK_NEW(new##RKSt9nothrow_t, new_by_hand)                        \
    HOOK_NEW(new##St11align_val_t, aligned_new_by_hand)               \
    HOOK_NEW(new##St11align_val_tRKSt9nothrow_t, aligned_new_by_hand) \
    HOOK_DELETE(delete)                                               \
    HOOK_DELETE(delete##m)                                            \
    HOOK_DELETE(delete##RKSt9nothrow_t)                               \
    HOOK_DELETE(delete##St11align_val_t)                              \
    HOOK_DELETE(delete##mSt11align_val_t)                             \
    HOOK_DELETE(delete##St11align_val_tRKSt9nothrow_t)

HOOK_FORMS(_Znwm, _ZdlPv)
HOOK_FORMS(_Znam, _ZdaPv)
