#include "sources/spe/packing.h"

#include "spe/meaning.h"
#include "table/optional.h"
#include "table/packed.h"
#include "table/parts.h"

// Columns with a row for each code.
struct values {
    const struct kp_spe_packs *packs;
    struct kp_column *columns[KP_SPE_FIRST_RARE_COLUMN];
};

struct kp_column *kp_spe_column_new(const struct kp_spe_packs *packs, enum kp_spe_column which)
{
    struct kp_column_spec spec = kp_spe_column_spec(which);
    return kp_column_new_from(&spec, packs->builder->strings, packs->builder->dictionary);
}

static struct kp_column *column_of(struct values *values, enum kp_spe_column which)
{
    if (!values->columns[which])
        values->columns[which] = kp_spe_column_new(values->packs, which);
    return values->columns[which];
}

// A string is given by its id.
static void push(struct values *values, enum kp_spe_column which, bool is_present, uint64_t value)
{
    struct kp_column *column = column_of(values, which);
    if (!is_present)
        kp_column_push_missing(column);
    else if (column->type == KP_TYPE_BOOL)
        kp_column_push_bool(column, value);
    else if (column->type == KP_TYPE_UINT64)
        kp_column_push_uint64(column, value);
    else
        kp_column_push_id(column, (uint32_t)value);
}

static void push_text(struct values *values, enum kp_spe_column which, const char *text)
{
    kp_column_push_optional_text(column_of(values, which), text);
}

static void push_answer(struct values *values, enum kp_spe_column which, enum kp_answer answer)
{
    push(values, which, answer != KP_ANSWER_UNKNOWN, answer == KP_ANSWER_YES);
}

static void push_field(struct values *values, const struct kp_spe_record *record,
                       enum kp_spe_field field)
{
    push(values, kp_spe_column_of(field), kp_spe_has(record, field), record->values[field]);
}

// Replaces each of `values` by a column with a row for each of `codes`, in `columns`.
static void spread(struct values *values, struct kp_column *codes, struct kp_column **columns)
{
    for (size_t i = 0; i < KP_SPE_FIRST_RARE_COLUMN; i++) {
        if (values->columns[i])
            columns[i] = kp_column_new_coded(values->columns[i], codes);
        kp_column_release(values->columns[i]);
    }
}

static void push_meaning(struct values *values, const struct kp_spe_site *site)
{
    uint32_t midr = site->midr;
    const struct kp_spe_record *record = &(struct kp_spe_record){
        .has = kp_spe_kind_has(site->kind),
        .values = {[KP_SPE_OPERATION] = kp_spe_kind_operation(site->kind),
                   [KP_SPE_SOURCE] = kp_spe_kind_source(site->kind),
                   [KP_SPE_EVENTS] = site->events},
    };
    push_field(values, record, KP_SPE_OPERATION);
    push_field(values, record, KP_SPE_EVENTS);
    push_field(values, record, KP_SPE_SOURCE);

    struct kp_spe_meaning meaning = kp_spe_meaning_of(record, midr);
    push_text(values, KP_SPE_COLUMN_OP, meaning.operation);
    push_text(values, KP_SPE_COLUMN_SOURCE, meaning.source);
    push_answer(values, KP_SPE_COLUMN_HITM, meaning.hitm);
    push_answer(values, KP_SPE_COLUMN_L1D_MISS, meaning.l1d_miss);
    push_answer(values, KP_SPE_COLUMN_LLC_MISS, meaning.llc_miss);
    push_answer(values, KP_SPE_COLUMN_TLB_MISS, meaning.tlb_miss);
    push_answer(values, KP_SPE_COLUMN_MISPREDICTED, meaning.mispredicted);

    KP_AUTO_BUFFER struct kp_buffer events = {0};
    KP_AUTO_BUFFER struct kp_buffer operation = {0};
    kp_spe_describe_events(&events, record->values[KP_SPE_EVENTS], midr);
    if (kp_spe_has(record, KP_SPE_OPERATION))
        kp_spe_describe_operation(&operation, record->values[KP_SPE_OPERATION]);
    push_text(values, KP_SPE_COLUMN_EVENT_NAMES, events.bytes);
    push_text(values, KP_SPE_COLUMN_OP_DETAIL, operation.bytes);
}

// Sites mean the same wherever their instructions lie, so meanings are coded in turn.
static void add_site_columns(const struct kp_spe_packs *packs, struct kp_column **columns)
{
    struct values sites = {.packs = packs}, meanings = {.packs = packs};
    KP_CLEANUP(kp_encoder_free) struct kp_encoder encoder = KP_SPE_ENCODER;
    KP_AUTO_COLUMN struct kp_column *meaning_codes = kp_column_new(KP_TYPE_INT32, NULL);
    for (size_t code = 0; code < kp_encoder_count(&packs->sites); code++) {
        struct kp_spe_site site;
        kp_encoder_key(&packs->sites, code, &site);
        bool has_pc = kp_spe_kind_has(site.kind) & KP_SPE_BIT(KP_SPE_PC);
        struct kp_column *ips = column_of(&sites, KP_SPE_COLUMN_IP);
        push(&sites, KP_SPE_COLUMN_EL, has_pc, kp_spe_level(site.pc));
        if (has_pc)
            kp_column_push_located(ips, kp_spe_virtual(site.pc), site.location);
        else
            kp_column_push_missing(ips);

        size_t known = kp_encoder_count(&encoder);
        site.pc = site.location = 0;
        kp_column_push_id(meaning_codes, kp_encoder_code(&encoder, &site));
        if (kp_encoder_count(&encoder) > known)
            push_meaning(&meanings, &site);
    }
    spread(&meanings, meaning_codes, sites.columns);
    spread(&sites, packs->columns[KP_SPE_SITES], columns);
}

static void add_runner_columns(const struct kp_spe_packs *packs, struct kp_column **columns)
{
    struct values runners = {.packs = packs};
    for (size_t code = 0; code < kp_encoder_count(&packs->runners); code++) {
        struct kp_spe_runner runner;
        kp_encoder_key(&packs->runners, code, &runner);
        push(&runners, KP_SPE_COLUMN_CPU, runner.cpu >= 0, (uint64_t)runner.cpu);
        push(&runners, KP_SPE_COLUMN_PID, runner.pid >= 0, (uint64_t)runner.pid);
        push(&runners, KP_SPE_COLUMN_TID, runner.tid >= 0, (uint64_t)runner.tid);
        push(&runners, KP_SPE_COLUMN_COMM, runner.comm >= 0, (uint64_t)runner.comm);
    }
    spread(&runners, packs->columns[KP_SPE_RUNNERS], columns);
}

struct unpacking {
    const struct kp_column *words;
    enum kp_spe_field field;
    struct kp_column *column;
};

static void unpack_latency_part(void *context, struct kp_part part)
{
    const struct unpacking *unpacking = context;
    const enum kp_spe_field field = unpacking->field;
    const struct kp_column words = *unpacking->words, column = *unpacking->column;
    unsigned shift = (field - KP_SPE_TOTAL_LATENCY) * KP_SPE_COUNTER_BITS;
    for (size_t row = part.first; row < part.end; row++) {
        uint64_t word = words.uint64s[row];
        column.int32s[row] = (uint16_t)(word >> shift);
        if (!kp_spe_word_has(word, field))
            column.missing[row] = true;
    }
}

static void unpack_address_part(void *context, struct kp_part part)
{
    const struct unpacking *unpacking = context;
    const enum kp_spe_field field = unpacking->field;
    const struct kp_column words = *unpacking->words, column = *unpacking->column;
    for (size_t row = part.first; row < part.end; row++) {
        uint64_t word = words.uint64s[row];
        bool has = kp_spe_word_has(word, field);
        column.uint64s[row] = kp_spe_virtual(word) & -(uint64_t)has;
        column.locations[row] = words.locations[row] & -(uint32_t)has;
        column.missing[row] = !has;
    }
}

static void unpack_word(const struct kp_column *words, unsigned field, struct kp_column *column)
{
    size_t count = words->count;
    column->missing = kp_alloc(count, 1);
    kp_parts_run(count, kp_parts_count(count, 0),
                 column->locations ? unpack_address_part : unpack_latency_part,
                 &(struct unpacking){words, field, column});
    if (!memchr(column->missing, true, count)) {
        free(column->missing);
        column->missing = NULL;
    }
}

void kp_spe_packs_columns(const struct kp_spe_packs *packs,
                          struct kp_column *columns[KP_SPE_FIRST_RARE_COLUMN])
{
    static const struct {
        enum kp_spe_field field;
        enum kp_spe_pack pack;
    } IN_WORDS[] = {
        {KP_SPE_TOTAL_LATENCY, KP_SPE_LATENCIES},
        {KP_SPE_ISSUE_LATENCY, KP_SPE_LATENCIES},
        {KP_SPE_TRANSLATION_LATENCY, KP_SPE_LATENCIES},
        {KP_SPE_DATA, KP_SPE_ADDRESSES},
        {KP_SPE_TARGET, KP_SPE_ADDRESSES},
    };
    add_site_columns(packs, columns);
    add_runner_columns(packs, columns);
    for (size_t i = 0; i < KP_COUNT(IN_WORDS); i++) {
        enum kp_spe_column which = kp_spe_column_of(IN_WORDS[i].field);
        columns[which] = kp_spe_column_new(packs, which);
        kp_column_pack(columns[which], packs->columns[IN_WORDS[i].pack], unpack_word,
                       IN_WORDS[i].field);
    }
}
