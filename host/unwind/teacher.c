#include "unwind/teacher.h"

#include "programs/rules.h"
#include "symbol/cfi/derived.h"
#include "symbol/object/object.h"
#include "unwind/cursor.h"

#include <dwarf.h>

enum {
    NOT_TAUGHT,
    NOT_EXPRESSIBLE, // the number of a second rule that is not known: it has been looked at
    FIRST_RULE,
};

enum {
    // A miss teaches its function's part of so much code: less once the table fills, where lines
    // that may never be needed would push out those that are.
    LONG_LESSON_BYTES = 4096,
    SHORT_LESSON_BYTES = 512,
    CROWDED_LINES = KP_LINES / 2,
    PLT_ENTRY_BYTES = 16,
};

#define DEEP_DUMP_BYTES (64 << 20)
#define HURRIES 8

void kp_teacher_free(struct kp_teacher *teacher)
{
    kp_map_free(&teacher->numbers);
}

void kp_teacher_identify(struct kp_teacher *teacher, struct kp_module *module, uint64_t file)
{
    struct kp_cfi *cfi = kp_cfi_of(module);
    if (!cfi)
        return;
    // The walker tells of one file at a time, so the callers' files may be next.
    if (!*kp_cfi_file_key(cfi))
        kp_teacher_hurry(teacher);
    *kp_cfi_file_key(cfi) = file;
}

void kp_teacher_hurry(struct kp_teacher *teacher)
{
    __atomic_store_n(&teacher->budget->hurries, HURRIES, __ATOMIC_RELAXED);
}

void kp_teacher_allow_deep_dumps(struct kp_teacher *teacher)
{
    __atomic_store_n(&teacher->budget->deep_bytes, DEEP_DUMP_BYTES, __ATOMIC_RELAXED);
}

// False if the rules need more than the walker follows.
static bool express(const struct kp_unwind_arch *arch, const struct kp_cfi_rules *rules,
                    struct kp_rule *rule)
{
    *rule = (struct kp_rule){.flags = KP_RULE_KNOWN};
    if (rules->outermost) {
        rule->flags |= KP_RULE_OUTERMOST;
        return true;
    }
    const struct kp_cfi_rule *cfa = &rules->cfa;
    if (cfa->ops || rules->cfa_addend != (int16_t)rules->cfa_addend ||
        (cfa->base != arch->sp && cfa->base != arch->fp))
        return false;
    rule->cfa_offset = cfa->offset;
    rule->cfa_addend = (int16_t)rules->cfa_addend;
    rule->flags |= (cfa->base == arch->fp ? KP_RULE_CFA_FROM_FP : 0) |
                   (cfa->stored ? KP_RULE_CFA_STORED : 0) | (rules->signal ? KP_RULE_SIGNAL : 0) |
                   (rules->switches_stack ? KP_RULE_SWITCHES_STACK : 0);

    for (const struct kp_cfi_rule *saved = rules->saved; saved < rules->saved + rules->saved_count;
         saved++) {
        bool is_slot =
            saved->stored && !saved->ops && saved->base == (rules->signal ? arch->sp : KP_CFI_CFA);
        if (saved->target == arch->sp)
            return false;
        if (saved->target != rules->return_register && saved->target != arch->fp)
            continue;
        if (!is_slot)
            return false;
        *(saved->target == arch->fp ? &rule->fp_offset : &rule->return_offset) = saved->offset;
        rule->flags |= saved->target == arch->fp ? KP_RULE_SAVES_FP : KP_RULE_SAVES_RETURN;
    }
    return rule->flags & KP_RULE_SAVES_RETURN ||
           (arch->has_link_register && rules->return_register == arch->at_entry->return_register);
}

// Linkers describe x86-64's lazy PLT by one expression: the CFA is 8 above the stack pointer, or 16
// from some byte of each entry on. Gives that byte, or 0 for other rules.
static unsigned plt_push_end(const struct kp_cfi_rules *rules)
{
    static const uint8_t BEFORE[] = {DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and};
    static const uint8_t AFTER[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
    const uint8_t *ops = rules && !rules->cfa.stored ? rules->cfa.ops : NULL;
    if (!ops || rules->cfa.ops_size != sizeof(BEFORE) + 1 + sizeof(AFTER) ||
        memcmp(ops, BEFORE, sizeof(BEFORE)) != 0 ||
        memcmp(ops + sizeof(BEFORE) + 1, AFTER, sizeof(AFTER)) != 0)
        return 0;
    unsigned end = ops[sizeof(BEFORE)] - (unsigned)DW_OP_lit0;
    return end < PLT_ENTRY_BYTES ? end : 0;
}

// Adds the rule at that offset to the table if it is new.
static uint16_t number_of(struct kp_teacher *teacher, const struct kp_unwind_arch *arch,
                          const struct kp_cfi_rules *rules, uint64_t offset, bool is_go)
{
    struct kp_cfi_rules plain;
    unsigned push_end = arch->has_link_register ? 0 : plt_push_end(rules);
    if (push_end) {
        plain = *rules;
        plain.cfa = (struct kp_cfi_rule){.base = arch->sp,
                                         .offset = offset % PLT_ENTRY_BYTES < push_end ? 8 : 16};
        rules = &plain;
    }
    struct kp_rule rule;
    if (!rules || !express(arch, rules, &rule))
        return NOT_EXPRESSIBLE;
    rule.flags |= is_go ? KP_RULE_GO : 0;
    uint64_t hash = kp_hash_bytes(&rule, sizeof(rule));
    const struct kp_map_entry *known = kp_map_find(&teacher->numbers, hash);
    if (known)
        return (uint16_t)known->number;
    size_t number = FIRST_RULE + teacher->numbers.count;
    if (number == KP_RULES)
        return NOT_EXPRESSIBLE;
    teacher->table->rules[number] = rule;
    teacher->knows_signals |= rules->signal;
    kp_map_put(&teacher->numbers, hash)->number = number;
    return (uint16_t)number;
}

// The line with that key; else one that is free or is to make way.
static struct kp_rule_line *line_for(const struct kp_teacher *teacher, uint64_t key)
{
    for (uint32_t probe = 0; probe < KP_LINE_PROBES; probe++) {
        struct kp_rule_line *line = &teacher->table->lines[kp_line_slot(key, probe)];
        if (line->key == key || !line->key)
            return line;
    }
    return &teacher->table->lines[kp_line_slot(key, teacher->lessons % KP_LINE_PROBES)];
}

static uint16_t number_at(const struct kp_rule_line *line, uint64_t key, uint64_t offset)
{
    int rows = __builtin_popcountll(line->starts << (KP_LINE_BYTES - 1 - offset % KP_LINE_BYTES));
    return line->key == key && rows <= KP_LINE_ROWS ? line->rules[rows - 1] : NOT_TAUGHT;
}

// Gives a number for each of its bytes.
static void read_line(const struct kp_rule_line *line, uint64_t key, uint16_t *numbers)
{
    memset(numbers, NOT_TAUGHT, KP_LINE_BYTES * sizeof(*numbers));
    size_t rows = 0;
    for (size_t at = 0; line->key == key && at < KP_LINE_BYTES; at++) {
        rows += line->starts >> at & 1;
        numbers[at] = rows <= KP_LINE_ROWS ? line->rules[rows - 1] : NOT_TAUGHT;
    }
}

// A line that is being put together, from its first byte on.
struct draft_line {
    struct kp_rule_line line;
    size_t rows;
    uint16_t last; // the number of the last of them
};

static void start_row(struct draft_line *draft, size_t at, uint16_t number)
{
    if (draft->rows > 0 && number == draft->last)
        return;
    draft->line.starts |= UINT64_C(1) << at;
    if (draft->rows < KP_LINE_ROWS)
        draft->line.rules[draft->rows] = number;
    draft->rows++;
    draft->last = number;
}

// Programs read the line meanwhile. They check its key and `starts` once more afterwards.
static void publish(struct kp_rule_line *line, uint64_t key, const struct kp_rule_line *written)
{
    __atomic_store_n(&line->key, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&line->starts, written->starts, __ATOMIC_RELEASE);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    memcpy(line->rules, written->rules, sizeof(line->rules));
    __atomic_store_n(&line->key, key, __ATOMIC_RELEASE);
}

static void write_line(struct kp_rule_line *line, uint64_t key, const uint16_t *numbers)
{
    struct draft_line draft = {0};
    for (size_t at = 0; at < KP_LINE_BYTES; at++)
        start_row(&draft, at, numbers[at]);
    publish(line, key, &draft.line);
}

// Teaches the bytes of one line that have no rule yet.
static void add_to_line(struct kp_teacher *teacher, const struct kp_rule_line *added)
{
    uint64_t key = added->key;
    struct kp_rule_line *line = line_for(teacher, key);
    if (line->key != key) {
        teacher->lines += !line->key;
        publish(line, key, added);
        return;
    }
    uint16_t numbers[KP_LINE_BYTES], news[KP_LINE_BYTES];
    read_line(line, key, numbers);
    read_line(added, key, news);
    bool is_new = false;
    for (size_t at = 0; at < KP_LINE_BYTES; at++) {
        is_new |= numbers[at] == NOT_TAUGHT && news[at] != NOT_TAUGHT;
        numbers[at] = numbers[at] == NOT_TAUGHT ? news[at] : numbers[at];
    }
    if (is_new)
        write_line(line, key, numbers);
}

struct lesson {
    struct kp_teacher *teacher;
    const struct kp_unwind_arch *arch;
    uint64_t file;
    struct draft_line draft;
};

// Each stretch of code must start where the last ended, and the first at the start of a line.
static void add_stretch(struct lesson *lesson, uint64_t start, uint64_t end, uint16_t number)
{
    for (uint64_t at = start; at < end;) {
        start_row(&lesson->draft, at % KP_LINE_BYTES, number);
        at += KP_LINE_BYTES - at % KP_LINE_BYTES;
        if (at > end)
            break;
        lesson->draft.line.key = kp_line_key(lesson->file, at - 1);
        add_to_line(lesson->teacher, &lesson->draft.line);
        lesson->draft = (struct draft_line){0};
    }
}

static void add_row(void *context, const struct kp_cfi_rules *rules, uint64_t start, uint64_t end)
{
    struct lesson *lesson = context;
    uint64_t step = plt_push_end(rules) ? 1 : end - start;
    for (uint64_t at = start; at < end; at += step)
        add_stretch(lesson, at, at + step,
                    number_of(lesson->teacher, lesson->arch, rules, at, false));
}

// Teaches the code near `offset` that is in its function.
static void teach_function(struct kp_teacher *teacher, const struct kp_cursor *cursor,
                           uint64_t file, uint64_t offset)
{
    uint64_t bytes = teacher->lines < CROWDED_LINES ? LONG_LESSON_BYTES : SHORT_LESSON_BYTES;
    uint64_t first = offset - offset % bytes, start, end;
    if (!kp_cfi_function(cursor->cfi, offset, &start, &end))
        return;
    start = KP_MAX(start, first);
    end = KP_MIN(end, first + bytes);
    uint64_t first_line = start - start % KP_LINE_BYTES;
    for (uint64_t at = first_line; at < end; at += KP_LINE_BYTES)
        __builtin_prefetch(&teacher->table->lines[kp_line_slot(kp_line_key(file, at), 0)]);

    struct lesson lesson = {.teacher = teacher, .arch = cursor->arch, .file = file};
    add_stretch(&lesson, first_line, start, NOT_TAUGHT);
    if (kp_cfi_visit(cursor->cfi, start, end, add_row, &lesson))
        add_stretch(&lesson, end, end + -end % KP_LINE_BYTES, NOT_TAUGHT);
}

// Fills in the Go code of a line.
static void add_go_code(struct kp_teacher *teacher, const struct kp_cursor *cursor, uint64_t offset,
                        uint16_t *numbers)
{
    struct kp_module *module = cursor->region.module;
    uint64_t first = offset - offset % KP_LINE_BYTES;
    for (size_t at = 0; at < KP_LINE_BYTES; at++) {
        const struct kp_cfi_rules *rules =
            kp_derive_from_go(module, cursor->arch->isa, first + at, false);
        if (rules && numbers[at] == NOT_TAUGHT)
            numbers[at] = number_of(teacher, cursor->arch, rules, first + at, true);
    }
}

// What was inferred holds for one instruction. With all of its bytes, neighbours share a row.
static void add_instruction(const struct kp_cursor *cursor, uint64_t offset, uint16_t number,
                            uint16_t *numbers)
{
    uint8_t code[KP_LONGEST_INSTRUCTION];
    if (cursor->kind != KP_FRAME_INTERRUPTED ||
        !kp_module_read(cursor->region.module, offset, code, sizeof(code)))
        return;
    size_t start = offset % KP_LINE_BYTES,
           end = start + kp_isa_decode(cursor->arch->isa, code).size;
    for (size_t at = start; at < KP_MIN(end, (size_t)KP_LINE_BYTES); at++) {
        if (numbers[at] == NOT_TAUGHT)
            numbers[at] = number;
    }
}

static void teach(struct kp_teacher *teacher, const struct kp_cursor *cursor,
                  const struct kp_cfi_rules *rules)
{
    uint64_t file = cursor->cfi ? *kp_cfi_file_key(cursor->cfi) : 0;
    if (!file || !teacher->table)
        return;
    uint64_t offset = kp_cursor_offset(cursor) - (cursor->kind != KP_FRAME_INTERRUPTED);
    uint64_t key = kp_line_key(file, offset);
    struct kp_rule_line *line = line_for(teacher, key);
    bool is_go = kp_derive_from_go(cursor->region.module, cursor->arch->isa, offset, false);
    uint16_t number = number_of(teacher, cursor->arch, rules, offset, is_go);
    if (number_at(line, key, offset) == number)
        return;

    bool is_inferred = cursor->rules && cursor->rules->inferred;
    if (cursor->rules && !is_inferred && !is_go) {
        teach_function(teacher, cursor, file, offset);
        line = line_for(teacher, key);
    }
    if (number_at(line, key, offset) != number) {
        uint16_t numbers[KP_LINE_BYTES];
        read_line(line, key, numbers);
        if (is_inferred)
            add_instruction(cursor, offset, number, numbers);
        else if (cursor->rules && is_go)
            add_go_code(teacher, cursor, offset, numbers);
        bool replaces = number_at(line, key, offset) >= FIRST_RULE;
        numbers[offset % KP_LINE_BYTES] = number;
        write_line(line, key, numbers);
        __atomic_fetch_add(&teacher->table->edition, replaces, __ATOMIC_SEQ_CST);
    }
    teacher->lessons += number_at(line, key, offset) == number;
}

void kp_teach_rules(struct kp_teacher *teacher, const struct kp_cursor *cursor)
{
    const struct kp_unwind_arch *arch = cursor->arch;
    // The C library's description of a signal frame has a rule for the stack pointer too.
    bool is_kernel_frame = cursor->kind == KP_FRAME_SIGNAL_RETURN && cursor->cfi &&
                           arch->is_signal_return(cursor->region.module, kp_cursor_offset(cursor));
    teach(teacher, cursor, is_kernel_frame ? arch->signal_return : cursor->rules);
}

void kp_teach_frame_pointer(struct kp_teacher *teacher, const struct kp_cursor *cursor)
{
    // With a link register the frame record does not tell the caller's stack pointer.
    if (cursor->kind == KP_FRAME_CALLING && !cursor->arch->has_link_register)
        teach(teacher, cursor, cursor->arch->frame_record);
}
