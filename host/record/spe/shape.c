#include "record/spe/shape.h"

#include "spe/meaning.h"

static void set_text(struct kp_spe_shape *shape, enum kp_spe_column column, const char *text,
                     struct kp_strings *strings)
{
    if (text) {
        shape->present |= 1U << column;
        shape->cells[column] = kp_strings_intern_text(strings, text);
    }
}

static void set_answer(struct kp_spe_shape *shape, enum kp_spe_column column,
                       enum kp_spe_answer answer)
{
    shape->present |= (uint32_t)(answer != KP_SPE_UNSAID) << column;
    shape->cells[column] = answer == KP_SPE_YES;
}

void kp_spe_shape_fill(struct kp_spe_shape *shape, const struct kp_spe_record *record,
                       uint32_t midr, struct kp_strings *strings)
{
    struct kp_spe_meaning meaning = kp_spe_meaning_of(record, midr);
    set_text(shape, KP_SPE_COLUMN_OP, meaning.operation, strings);
    set_text(shape, KP_SPE_COLUMN_SOURCE, meaning.source, strings);
    set_answer(shape, KP_SPE_COLUMN_HITM, meaning.hitm);
    set_answer(shape, KP_SPE_COLUMN_L1D_MISS, meaning.l1d_miss);
    set_answer(shape, KP_SPE_COLUMN_LLC_MISS, meaning.llc_miss);
    set_answer(shape, KP_SPE_COLUMN_TLB_MISS, meaning.tlb_miss);
    set_answer(shape, KP_SPE_COLUMN_MISPREDICTED, meaning.mispredicted);

    KP_AUTO_BUFFER struct kp_buffer events = {0};
    KP_AUTO_BUFFER struct kp_buffer operation = {0};
    kp_spe_describe_events(&events, record->values[KP_SPE_EVENTS], midr);
    if (kp_spe_has(record, KP_SPE_OPERATION))
        kp_spe_describe_operation(&operation, record->values[KP_SPE_OPERATION]);
    set_text(shape, KP_SPE_COLUMN_EVENT_NAMES, events.bytes, strings);
    set_text(shape, KP_SPE_COLUMN_OP_DETAIL, operation.bytes, strings);
}
