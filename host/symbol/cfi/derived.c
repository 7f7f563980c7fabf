#include "symbol/cfi/derived.h"

#include "symbol/cfi/golang.h"
#include "symbol/cfi/inference.h"
#include "symbol/jit/jit.h"
#include "symbol/kind.h"
#include "symbol/names.h"
#include "symbol/object/object.h"

#include <gelf.h>

enum {
    // The instructions that one search may run: enough for a fully unrolled hash function.
    FILE_BUDGET = 16384,
    // Each takes a system call, and only trampolines are worth that.
    MEMORY_BUDGET = 32,
    // A JIT makes code without end, so what is known of it is dropped now and then.
    MOST_JIT_ADDRESSES = 1 << 16,
    // No C library's start-up stub is longer.
    ENTRY_BYTES = 128,
};

enum source {
    FROM_GO,
    FROM_CODE,
    FROM_JITDUMP,
    FROM_MEMORY,
    SOURCE_COUNT,
};

struct derived {
    struct kp_cfi_pool pool;
    struct kp_map known[SOURCE_COUNT];
    bool has_looked_for_go;
    const struct kp_golang *golang;
};

struct question {
    struct kp_module *module;
    const struct kp_isa *isa;
    uint64_t offset;
    bool is_return;
};

typedef const struct kp_cfi_rules *answerer(struct derived *derived,
                                            const struct question *question);

static void free_derived(void *object)
{
    struct derived *derived = object;
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        kp_map_free(&derived->known[i]);
    kp_cfi_pool_free(&derived->pool);
    free(derived);
}

static struct derived *derived_of(struct kp_module *module)
{
    if (!module->derived.object)
        module->derived = (struct kp_module_slot){KP_NEW(struct derived), free_derived};
    return module->derived.object;
}

// `place` stands for the question's offset among those that `source` is asked about.
static const struct kp_cfi_rules *ask(enum source source, uint64_t place, answerer *answer,
                                      const struct question *question)
{
    struct derived *derived = derived_of(question->module);
    struct kp_map *known = &derived->known[source];
    uint64_t key = place << 1 | question->is_return;
    const struct kp_map_entry *entry = kp_map_find(known, key);
    if (entry)
        return entry->pointer;
    if (source >= FROM_JITDUMP && known->count >= MOST_JIT_ADDRESSES)
        kp_map_free(known);
    const struct kp_cfi_rules *rules = answer(derived, question);
    kp_map_put(known, key)->pointer = (void *)rules;
    return rules;
}

static const struct kp_cfi_rules *answer_from_go(struct derived *derived,
                                                 const struct question *question)
{
    struct kp_cfi_draft draft;
    uint64_t vaddr;
    bool found =
        kp_module_vaddr(question->module, question->offset, &vaddr) &&
        kp_golang_rules(derived->golang, question->isa, vaddr, question->is_return, &draft);
    return found ? kp_cfi_intern(&derived->pool, &draft) : NULL;
}

const struct kp_cfi_rules *kp_derive_from_go(struct kp_module *module, const struct kp_isa *isa,
                                             uint64_t offset, bool is_return)
{
    struct derived *derived = derived_of(module);
    if (!derived->has_looked_for_go)
        derived->golang = kp_module_golang(module);
    derived->has_looked_for_go = true;
    if (!derived->golang)
        return NULL;
    return ask(FROM_GO, offset, answer_from_go, &(struct question){module, isa, offset, is_return});
}

// The loaded segment that some code is in, by file offsets.
struct segment {
    struct kp_module *module;
    uint64_t start;
    uint64_t size;
};

static bool read_segment(void *context, uint64_t offset, uint8_t *bytes)
{
    const struct segment *segment = context;
    return offset - segment->start < segment->size &&
           kp_module_read(segment->module, offset, bytes, KP_LONGEST_INSTRUCTION);
}

// Of the function around `vaddr`. A function's cold part has a symbol, but starts inside its frame.
static bool find_start(struct kp_module *module, uint64_t vaddr, uint64_t *start)
{
    struct kp_symtab *symtab = kp_module_symtab(module);
    const struct kp_symbol *symbol = symtab ? kp_symtab_at(symtab, vaddr, false) : NULL;
    return symbol && !symbol->is_plt && !strstr(symbol->name, ".cold") &&
           kp_module_offset(module, symbol->start, start);
}

static bool infer_from_any_prologue(const struct segment *segment, uint64_t vaddr,
                                    struct kp_inference *inference, struct kp_cfi_draft *draft)
{
    struct kp_module *module = segment->module;
    Elf *elf = kp_module_elf(module);
    GElf_Ehdr header;
    uint64_t start;
    if (!elf || !gelf_getehdr(elf, &header))
        return false;
    bool is_near_entry = header.e_entry && vaddr - header.e_entry < ENTRY_BYTES;
    if (is_near_entry && kp_module_offset(module, header.e_entry, &start) &&
        kp_infer_from_prologue(inference, start, true, draft))
        return true;
    if (find_start(module, vaddr, &start))
        return kp_infer_from_prologue(inference, start, false, draft);
    return inference->is_return && !is_near_entry &&
           kp_infer_from_nearest_prologue(inference, segment->start, draft);
}

static const struct kp_cfi_rules *answer_from_code(struct derived *derived,
                                                   const struct question *question)
{
    struct kp_module *module = question->module;
    uint64_t offset = question->offset - question->is_return, vaddr, start, end;
    if (!kp_module_vaddr(module, offset, &vaddr) || !kp_module_segment(module, vaddr, &start, &end))
        return NULL;
    struct segment segment = {module, offset - (vaddr - start), end - start};
    struct kp_inference inference = {{question->isa, read_segment, &segment, FILE_BUDGET},
                                     question->offset,
                                     question->is_return};
    struct kp_cfi_draft draft;
    if (kp_infer_from_epilogue(&inference, &draft))
        return kp_cfi_intern(&derived->pool, &draft);
    inference.text.budget = FILE_BUDGET;
    return infer_from_any_prologue(&segment, vaddr, &inference, &draft)
               ? kp_cfi_intern(&derived->pool, &draft)
               : NULL;
}

const struct kp_cfi_rules *kp_derive_from_code(struct kp_module *module, const struct kp_isa *isa,
                                               uint64_t offset, bool is_return)
{
    return ask(FROM_CODE, offset, answer_from_code,
               &(struct question){module, isa, offset, is_return});
}

// `perf inject` puts the .eh_frame after the code, at a multiple of 8 bytes, and a record's
// addresses are relative to that. CPython's are a little off, but each has just one function.
static const struct kp_cfi_rules *answer_from_jitdump(struct derived *derived,
                                                      const struct question *question)
{
    enum {
        CODE_VADDR = 1 << 30 // any will do
    };
    struct kp_jit_unwinding record;
    if (!kp_jit_unwinding_at(question->module, question->offset - question->is_return, &record))
        return NULL;
    KP_AUTO_FREE void *bytes = kp_jit_read_unwinding(question->module, &record);
    if (!bytes)
        return NULL;
    struct kp_cfi_table *table = kp_cfi_table_of_bytes((struct kp_bytes){bytes, record.size},
                                                       CODE_VADDR + (record.code_size + 7) / 8 * 8);
    uint64_t vaddr = kp_cfi_table_sole_start(table, CODE_VADDR) + record.within, end;
    unsigned machine = question->isa == &kp_isa_arm64 ? EM_AARCH64 : EM_X86_64;
    struct kp_fde fde;
    struct kp_cfi_program program;
    struct kp_cfi_draft draft;
    bool found = kp_cfi_table_find(table, vaddr, &fde) && kp_cfi_begin(&program, &fde) &&
                 kp_cfi_advance(&program, vaddr, &end) &&
                 kp_cfi_decode(&derived->pool, &fde.cie, &program.row, machine, &draft);
    const struct kp_cfi_rules *rules = found ? kp_cfi_intern(&derived->pool, &draft) : NULL;
    kp_cfi_table_free(table);
    return rules;
}

const struct kp_cfi_rules *kp_derive_from_jitdump(struct kp_module *module,
                                                  const struct kp_isa *isa, uint64_t offset,
                                                  bool is_return)
{
    struct kp_jit_unwinding record;
    if (!kp_jit_unwinding_at(module, offset - is_return, &record))
        return NULL;
    return ask(FROM_JITDUMP, kp_hash_add(kp_hash_add(0, record.position), record.within),
               answer_from_jitdump, &(struct question){module, isa, offset, is_return});
}

static bool read_memory(void *module, uint64_t address, uint8_t *bytes)
{
    return kp_jit_read_memory(module, address, bytes, KP_LONGEST_INSTRUCTION);
}

static const struct kp_cfi_rules *answer_from_memory(struct derived *derived,
                                                     const struct question *question)
{
    struct kp_inference inference = {{question->isa, read_memory, question->module, MEMORY_BUDGET},
                                     question->offset,
                                     question->is_return};
    struct kp_cfi_draft draft;
    return kp_infer_from_epilogue(&inference, &draft) ? kp_cfi_intern(&derived->pool, &draft)
                                                      : NULL;
}

const struct kp_cfi_rules *kp_derive_from_memory(struct kp_module *module, const struct kp_isa *isa,
                                                 uint64_t offset, bool is_return)
{
    uint64_t address;
    if (!kp_jit_awaits_dump(module, offset - is_return) ||
        !kp_module_vaddr(module, offset, &address))
        return NULL;
    return ask(FROM_MEMORY, address, answer_from_memory,
               &(struct question){module, isa, address, is_return});
}
