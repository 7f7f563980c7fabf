#include "runtime/luajit/bytecode.h"

#include "base/macros.h"
#include "runtime/luajit/layouts.h"

#include <string.h>

#define MOST_PROTO_BYTES (16 << 20)
#define MOST_MOVES 8

struct instruction {
    uint8_t op, a;
    uint16_t d; // its low byte is operand C
};

bool kp_lua_proto_is_sound(const struct luajit_proto *head, uint64_t address)
{
    uint64_t code_end = sizeof(*head) + (uint64_t)head->sizebc * sizeof(struct instruction);
    return head->gct == LUAJIT_PROTO && head->sizebc > 0 && head->sizept <= MOST_PROTO_BYTES &&
           head->k - address <= head->sizept &&
           head->k - address - code_end - (uint64_t)head->sizekgc * sizeof(uint64_t) <
               sizeof(uint64_t) &&
           code_end + (uint64_t)head->sizekgc * sizeof(uint64_t) <= head->sizept;
}

static struct instruction instruction_at(const struct kp_lua_proto *proto, uint32_t index)
{
    struct instruction instruction;
    memcpy(&instruction, proto->bytes + sizeof(proto->head) + index * sizeof(instruction),
           sizeof(instruction));
    return instruction;
}

int kp_lua_key_constant(const struct kp_lua_proto *proto, uint32_t index)
{
    struct instruction instruction = instruction_at(proto, index);
    int constant = instruction.op == GGET    ? instruction.d
                   : instruction.op == TGETS ? instruction.d & 0xff
                                             : -1;
    return (uint32_t)constant < proto->head.sizekgc ? constant : -1;
}

uint32_t kp_lua_line(const struct kp_lua_proto *proto, uint32_t position)
{
    const struct luajit_proto *head = &proto->head;
    if (!head->lineinfo || position == 0 || position > head->sizebc)
        return 0;
    if (position == 1)
        return head->firstline;
    size_t width = head->numline <= UINT8_MAX ? 1 : head->numline <= UINT16_MAX ? 2 : 4;
    uint64_t offset = head->lineinfo - proto->address + (position - 2) * width;
    uint32_t line = 0;
    if (offset > head->sizept - width)
        return 0;
    memcpy(&line, proto->bytes + offset, width);
    return head->firstline + line;
}

// A place in a prototype's names. It stays on the zero that follows the copy.
struct reader {
    const char *at;
    const char *end;
};

static struct reader reader_at(const struct kp_lua_proto *proto, uint64_t address)
{
    const char *bytes = (const char *)proto->bytes;
    return (struct reader){bytes + KP_MIN(address - proto->address, (uint64_t)proto->head.sizept),
                           bytes + proto->head.sizept};
}

static uint8_t read_byte(struct reader *reader)
{
    return reader->at < reader->end ? (uint8_t)*reader->at++ : 0;
}

static const char *read_string(struct reader *reader)
{
    const char *string = reader->at;
    reader->at += strlen(string);
    read_byte(reader);
    return string;
}

static uint32_t read_uleb128(struct reader *reader)
{
    uint32_t value = 0;
    for (unsigned shift = 0; shift < 32; shift += 7) {
        uint8_t byte = read_byte(reader);
        value |= (byte & 0x7fu) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

// Each variable has a name or the number of a hidden one, and the range in which it lives.
static const char *local_name(const struct kp_lua_proto *proto, uint32_t index, unsigned slot)
{
    static const char *const HIDDEN[] = {NULL,           "(for index)",     "(for limit)",
                                         "(for step)",   "(for generator)", "(for state)",
                                         "(for control)"};
    struct reader reader = reader_at(proto, proto->head.varinfo);
    for (uint32_t start = 0; *reader.at;) {
        const char *name = (uint8_t)*reader.at < KP_COUNT(HIDDEN) ? HIDDEN[read_byte(&reader)]
                                                                  : read_string(&reader);
        start += read_uleb128(&reader);
        if (start > index)
            break;
        if (index - start < read_uleb128(&reader) && slot-- == 0)
            return name;
    }
    return NULL;
}

static const char *upvalue_name(const struct kp_lua_proto *proto, unsigned number)
{
    struct reader reader = reader_at(proto, proto->head.uvinfo);
    for (unsigned i = 0; i < number; i++)
        read_string(&reader);
    return *reader.at ? reader.at : NULL;
}

static bool sets_one_slot(uint8_t op)
{
    return op == ISTC || op == ISFC || (op >= MOV && op <= KPRI) || op == UGET ||
           (op >= FNEW && op <= TGETR && op != GSET);
}

static bool sets_slots_from_a(uint8_t op)
{
    return op == KNIL || op == TSETM || (op >= CALLM && op <= RETM) || (op >= FORI && op <= JITERL);
}

// The last instruction before `index` that sets the slot, and no others; 0 if there is none.
static uint32_t find_setter(const struct kp_lua_proto *proto, uint32_t index, unsigned slot)
{
    while (index-- > 1) {
        struct instruction earlier = instruction_at(proto, index);
        if (sets_one_slot(earlier.op) && earlier.a == slot)
            return index;
        if (sets_slots_from_a(earlier.op) && slot >= earlier.a &&
            (earlier.op != KNIL || slot <= earlier.d))
            break;
    }
    return 0;
}

static const char *slot_name(const struct kp_lua_proto *proto, uint32_t index, unsigned slot)
{
    for (int moves = 0; moves < MOST_MOVES; moves++) {
        const char *name = local_name(proto, index, slot);
        if (name || !(index = find_setter(proto, index, slot)))
            return name;
        struct instruction setter = instruction_at(proto, index);
        int constant = kp_lua_key_constant(proto, index);
        if (constant >= 0)
            return proto->constants[constant];
        if (setter.op != MOV)
            return setter.op == UGET ? upvalue_name(proto, setter.d) : NULL;
        slot = setter.d;
    }
    return NULL;
}

static const char *metamethod_name(uint8_t op)
{
    static const char *const ARITHMETIC[] = {"__add", "__sub", "__mul", "__div", "__mod"};
    static const char *const OTHERS[] = {
        [ISLT] = "__lt",       [ISGE] = "__lt", [ISLE] = "__le", [ISGT] = "__le",
        [UNM] = "__unm",       [LEN] = "__len", [POW] = "__pow", [CAT] = "__concat",
        [FNEW] = "__gc",       [TNEW] = "__gc", [TDUP] = "__gc", [GGET] = "__index",
        [GSET] = "__newindex",
    };
    if (op >= ISEQV && op <= ISNEP)
        return "__eq";
    if (op >= ADDVN && op < POW)
        return ARITHMETIC[(size_t)(op - ADDVN) % KP_COUNT(ARITHMETIC)];
    if (op >= TGETV && op <= TSETR)
        return op <= TGETR ? "__index" : "__newindex";
    return op < KP_COUNT(OTHERS) ? OTHERS[op] : NULL;
}

const char *kp_lua_callee_name(const struct kp_lua_proto *proto, uint32_t position)
{
    const unsigned iterator_slots = 3;
    if (position == 0 || position > proto->head.sizebc)
        return NULL;
    struct instruction call = instruction_at(proto, position - 1);
    if (call.op < CALLM || call.op > ITERN)
        return metamethod_name(call.op);
    return slot_name(proto, position - 1, call.op == ITERC ? call.a - iterator_slots : call.a);
}

bool kp_lua_has_call(const struct kp_lua_proto *proto, uint32_t start, uint32_t end)
{
    for (uint32_t index = start; index < KP_MIN(end, proto->head.sizebc); index++) {
        uint8_t op = instruction_at(proto, index).op;
        if (op >= CALLM && op <= CALLT)
            return true;
    }
    return false;
}
