// Hooks malloc's family, the entry points of jemalloc and tcmalloc, and mmap. Each passes its call
// on to the next definition, so the program keeps the allocator that it has.
#include "report.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// jemalloc's flags.
enum {
    MALLOCX_LG_ALIGN = 0x3f,
    MALLOCX_ZERO = 0x40,
};

void *mallocx(size_t size, int flags);
void *rallocx(void *old, size_t size, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);
void *tc_malloc(size_t size);
void *tc_calloc(size_t count, size_t size);
void *tc_realloc(void *old, size_t size);
void tc_free(void *block);
void free_sized(void *block, size_t size);

// clang-format off
#define EACH_HOOK(X) \
    X(malloc) X(calloc) X(realloc) X(free) X(memalign) X(aligned_alloc) X(posix_memalign) \
    X(valloc) X(pvalloc) X(mmap) X(munmap) X(mremap) X(free_sized) \
    X(mallocx) X(rallocx) X(dallocx) X(sdallocx) X(tc_malloc) X(tc_calloc) X(tc_realloc) X(tc_free)
// clang-format on

#define DECLARE(name) __typeof__(name) *(name);
static struct {
    EACH_HOOK(DECLARE)
} next;

static enum {
    UNRESOLVED,
    RESOLVING,
    RESOLVED
} state;
// The segment of code that has the next malloc.
static uintptr_t allocator_start, allocator_end;

// Before glibc 2.34, dlsym allocates; and it still does when it fails.
static _Alignas(16) char early_memory[16 << 10];
static size_t early_bytes;

static void *allocate_early(size_t size)
{
    if (size > sizeof(early_memory) - early_bytes)
        return NULL;
    void *block = early_memory + early_bytes;
    early_bytes += (size + 15) & ~(size_t)15;
    return block;
}

KP_INLINE bool is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early_memory < sizeof(early_memory);
}

static int find_allocator(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (const ElfW(Phdr) *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
         each++) {
        uintptr_t start = object->dlpi_addr + each->p_vaddr;
        if (each->p_type == PT_LOAD && (uintptr_t)next.malloc - start < each->p_memsz) {
            allocator_start = start;
            allocator_end = start + each->p_memsz;
        }
    }
    return allocator_end != 0;
}

// The first call comes before there is a second thread, since starting one allocates.
static bool resolve(void)
{
    if (state == RESOLVING)
        return false;
    state = RESOLVING;
    int errnum = errno;
#define LOOK_UP(name) next.name = dlsym(RTLD_NEXT, #name);
    EACH_HOOK(LOOK_UP)
    // The program must not find these failures. The second call frees the message.
    dlerror();
    dlerror();
    dl_iterate_phdr(find_allocator, NULL);
    errno = errnum;
    state = RESOLVED;
    kp_connect();
    return true;
}

KP_INLINE bool is_ready(void)
{
    return __builtin_expect(state == RESOLVED, 1) || resolve();
}

// The environment may not have been there for the first call.
__attribute__((constructor)) static void start(void)
{
    is_ready();
    kp_connect();
}

// The body of a hook whose `call` gives a block of `size` bytes.
#define RETURN_BLOCK(call, size)                      \
    if (!is_ready())                                  \
        return allocate_early(size);                  \
    if (kp_thread.is_inside | kp_thread.is_in_new) {  \
        kp_thread.is_in_new = false;                  \
        return call;                                  \
    }                                                 \
    kp_thread.is_inside = true;                       \
    void *result = call;                              \
    kp_thread.is_inside = false;                      \
    if (__builtin_expect(kp_draw(size), 0) && result) \
        kp_report_block(result, size, KP_SITE);       \
    return result

KP_EXPORT void *malloc(size_t size)
{
    RETURN_BLOCK(next.malloc(size), size);
}

KP_EXPORT void *calloc(size_t count, size_t size)
{
    RETURN_BLOCK(next.calloc(count, size), count * size);
}

KP_EXPORT void *memalign(size_t alignment, size_t size)
{
    RETURN_BLOCK(next.memalign(alignment, size), size);
}

KP_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    RETURN_BLOCK(next.aligned_alloc(alignment, size), size);
}

KP_EXPORT void *valloc(size_t size)
{
    RETURN_BLOCK(next.valloc(size), size);
}

KP_EXPORT void *pvalloc(size_t size)
{
    RETURN_BLOCK(next.pvalloc(size), size);
}

static void *reallocate(void *old, size_t size)
{
    if (!is_early(old))
        return next.realloc(old, size);
    size_t most = (size_t)(early_memory + sizeof(early_memory) - (char *)old);
    void *block = next.malloc(size);
    return block ? memcpy(block, old, size < most ? size : most) : NULL;
}

KP_EXPORT void *realloc(void *old, size_t size)
{
    kp_before_free(old);
    RETURN_BLOCK(reallocate(old, size), size);
}

KP_EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (!is_ready())
        return ENOMEM;
    bool was_inside = kp_thread.is_inside, counts = !was_inside && !kp_thread.is_in_new;
    kp_thread.is_in_new = false;
    kp_thread.is_inside = true;
    int errnum = next.posix_memalign(block, alignment, size);
    kp_thread.is_inside = was_inside;
    if (counts && errnum == 0 && *block && kp_draw(size))
        kp_report_block(*block, size, KP_SITE);
    return errnum;
}

KP_EXPORT void free(void *block)
{
    if (is_early(block) || !is_ready())
        return;
    kp_before_free(block);
    next.free(block);
}

// A program may test for the rest through weak symbols, so each must work without its allocator.

KP_EXPORT void free_sized(void *block, size_t size)
{
    kp_before_free(block);
    is_ready() && next.free_sized ? next.free_sized(block, size) : free(block);
}

static void *mallocx_by_hand(void *old, size_t size, int flags)
{
    void *block = next.memalign((size_t)1 << (flags & MALLOCX_LG_ALIGN), size);
    if (block && flags & MALLOCX_ZERO)
        memset(block, 0, size);
    if (block && old) {
        memcpy(block, old, size < malloc_usable_size(old) ? size : malloc_usable_size(old));
        next.free(old);
    }
    return block;
}

KP_EXPORT void *mallocx(size_t size, int flags)
{
    RETURN_BLOCK(next.mallocx ? next.mallocx(size, flags) : mallocx_by_hand(NULL, size, flags),
                 size);
}

KP_EXPORT void *rallocx(void *old, size_t size, int flags)
{
    kp_before_free(old);
    RETURN_BLOCK(next.rallocx ? next.rallocx(old, size, flags) : mallocx_by_hand(old, size, flags),
                 size);
}

KP_EXPORT void dallocx(void *block, int flags)
{
    kp_before_free(block);
    is_ready() && next.dallocx ? next.dallocx(block, flags) : free(block);
}

KP_EXPORT void sdallocx(void *block, size_t size, int flags)
{
    kp_before_free(block);
    is_ready() && next.sdallocx ? next.sdallocx(block, size, flags) : free(block);
}

KP_EXPORT void *tc_malloc(size_t size)
{
    RETURN_BLOCK((next.tc_malloc ? next.tc_malloc : next.malloc)(size), size);
}

KP_EXPORT void *tc_calloc(size_t count, size_t size)
{
    RETURN_BLOCK((next.tc_calloc ? next.tc_calloc : next.calloc)(count, size), count * size);
}

KP_EXPORT void *tc_realloc(void *old, size_t size)
{
    kp_before_free(old);
    RETURN_BLOCK((next.tc_realloc ? next.tc_realloc : next.realloc)(old, size), size);
}

KP_EXPORT void tc_free(void *block)
{
    kp_before_free(block);
    is_ready() && next.tc_free ? next.tc_free(block) : free(block);
}

// What an allocator maps is counted as it hands it out.
static bool is_allocators(uint64_t pc)
{
    return kp_thread.is_inside || kp_thread.is_in_new ||
           (pc >= allocator_start && pc < allocator_end);
}

static void report_unmap(void *address, size_t size)
{
    kp_report((struct kp_heap_event){.action = KP_HEAP_UNMAP,
                                     .address = (uintptr_t)address,
                                     .size = size},
              (struct kp_heap_caller){0});
}

// Files, and address space that is merely reserved, are no allocations.
KP_EXPORT void *mmap(void *wanted, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (!is_ready())
        return (void *)syscall(SYS_mmap, wanted, size, protection, flags, fd, offset);
    struct kp_heap_caller site = KP_SITE;
    void *address = next.mmap(wanted, size, protection, flags, fd, offset);
    if (address == MAP_FAILED || is_allocators(site.pc))
        return address;
    if (flags & MAP_ANONYMOUS && protection != PROT_NONE)
        kp_report((struct kp_heap_event){.action = KP_HEAP_MAP,
                                         .address = (uintptr_t)address,
                                         .size = size},
                  site);
    else if (flags & MAP_FIXED)
        report_unmap(address, size);
    return address;
}

KP_EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

KP_EXPORT int munmap(void *address, size_t size)
{
    if (!is_ready())
        return (int)syscall(SYS_munmap, address, size);
    if (!is_allocators(KP_SITE.pc))
        report_unmap(address, size);
    return next.munmap(address, size);
}

KP_EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *wanted = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
    va_end(rest);
    if (!is_ready())
        return (void *)syscall(SYS_mremap, old, old_size, size, flags, wanted);
    struct kp_heap_caller site = KP_SITE;
    void *address = next.mremap(old, old_size, size, flags, wanted);
    if (address != MAP_FAILED && !is_allocators(site.pc))
        kp_report((struct kp_heap_event){.action = KP_HEAP_REMAP,
                                         .address = (uintptr_t)address,
                                         .size = size,
                                         .old_address = (uintptr_t)old,
                                         .old_size = old_size},
                  site);
    return address;
}
