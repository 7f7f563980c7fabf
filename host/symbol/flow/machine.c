#include "symbol/flow/machine.h"

#include <string.h>

bool kp_value_equals(struct kp_value a, struct kp_value b)
{
    return memcmp(&a, &b, sizeof(a)) == 0;
}

struct kp_value kp_value_add(struct kp_value value, int64_t addend)
{
    int32_t *last = &value.offsets[value.loads];
    if (value.base == KP_VALUE_UNKNOWN || __builtin_add_overflow(*last, addend, last))
        return KP_UNKNOWN_VALUE;
    return value;
}

uint32_t kp_isa_restored(const struct kp_isa *isa)
{
    return isa->preserved | (isa->pushed_by_call ? 0 : UINT32_C(1) << isa->return_register);
}

void kp_machine_start(struct kp_machine *machine, const struct kp_isa *isa)
{
    machine->isa = isa;
    machine->slot_count = 0;
    for (unsigned number = 0; number < KP_FLOW_REGISTERS; number++)
        machine->registers[number] = kp_value_initial(number);
}

struct kp_executed kp_isa_decode(const struct kp_isa *isa, const uint8_t *code)
{
    struct kp_machine scratch;
    kp_machine_start(&scratch, isa);
    return isa->execute(&scratch, code);
}

// The number of slots if there is none.
static size_t find_slot(const struct kp_machine *machine, struct kp_value address)
{
    size_t index = 0;
    while (index < machine->slot_count && !kp_value_equals(machine->slots[index].address, address))
        index++;
    return index;
}

struct kp_value kp_machine_load(const struct kp_machine *machine, struct kp_value address)
{
    if (address.base >= KP_FLOW_REGISTERS || address.loads == KP_VALUE_MOST_LOADS)
        return KP_UNKNOWN_VALUE;
    size_t index = find_slot(machine, address);
    if (index < machine->slot_count)
        return machine->slots[index].value;
    address.loads++;
    return address;
}

// Drops the slots that are below the stack pointer.
static void drop_popped(struct kp_machine *machine)
{
    struct kp_value sp = machine->registers[machine->isa->sp];
    size_t kept = 0;
    for (size_t i = 0; i < machine->slot_count; i++) {
        struct kp_value address = machine->slots[i].address;
        if (address.loads || !kp_value_is_sum(sp, address.base) ||
            address.offsets[0] >= sp.offsets[0])
            machine->slots[kept++] = machine->slots[i];
    }
    machine->slot_count = kept;
}

void kp_machine_store(struct kp_machine *machine, struct kp_value address, struct kp_value value)
{
    const struct kp_isa *isa = machine->isa;
    if (!kp_value_is_sum(address, isa->sp) && !kp_value_is_sum(address, isa->fp) &&
        !kp_value_equals(address, machine->registers[isa->sp]))
        return;
    // Half of the room is kept for saving the caller's registers.
    bool is_callers = value.base < KP_FLOW_REGISTERS && kp_isa_restored(isa) >> value.base & 1 &&
                      kp_value_equals(value, kp_value_initial(value.base));
    size_t room = is_callers ? KP_MACHINE_SLOTS : KP_MACHINE_SLOTS / 2;
    if (machine->slot_count >= room)
        drop_popped(machine);
    size_t index = find_slot(machine, address);
    if (index < machine->slot_count)
        machine->slots[index].value = value;
    else if (machine->slot_count < room)
        machine->slots[machine->slot_count++] = (struct kp_slot){address, value};
}

void kp_machine_call(struct kp_machine *machine)
{
    for (unsigned number = 0; number < KP_FLOW_REGISTERS; number++) {
        if (number != machine->isa->sp && !(machine->isa->preserved >> number & 1))
            machine->registers[number] = KP_UNKNOWN_VALUE;
    }
}
