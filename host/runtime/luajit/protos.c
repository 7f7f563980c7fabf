#include "runtime/luajit/protos.h"

#include "runtime/runtime.h"

#define SHOWN_SOURCE_BYTES 40
#define PAGE_BYTES 4096
// How far before an instruction the start of its prototype is sought.
#define MOST_CODE_BYTES (256 * 1024)

// Where a prototype is read from: the walker's copies if there are any, and else the process.
struct memory {
    pid_t pid;
    const struct kp_runtime_frame *copies; // up to `end`
    const struct kp_runtime_frame *end;
};

static bool read_memory(const struct memory *memory, uint64_t address, void *bytes, size_t size)
{
    for (const struct kp_runtime_frame *copy = memory->copies; copy != memory->end; copy++) {
        if (copy->kind == LUAJIT_COPY &&
            kp_runtime_read_copy(copy, memory->end, LUAJIT_BYTES, address, bytes, size))
            return true;
    }
    return !memory->copies && kp_runtime_read(memory->pid, address, bytes, size);
}

static void free_proto(struct kp_lua_proto *proto)
{
    if (!proto)
        return;
    for (uint32_t i = 0; i < proto->head.sizekgc; i++)
        free(proto->constants[i]);
    free(proto->constants);
    free(proto->bytes);
    free(proto->file);
    free(proto);
}

void kp_lua_protos_free(struct kp_lua_protos *protos)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&protos->copies, entry));)
        free_proto(entry->pointer);
    kp_map_free(&protos->copies);
    protos->bytes = 0;
}

// 0 if it cannot be read.
static uint64_t read_word(pid_t pid, uint64_t address)
{
    uint64_t word;
    return kp_runtime_read(pid, address, &word, sizeof(word)) ? word : 0;
}

// The caller owns the result, which is NULL unless a string is there.
static char *read_string(const struct memory *memory, uint64_t address)
{
    struct luajit_string head;
    char text[LUAJIT_LONGEST_STRING + 1];
    if (!read_memory(memory, address, &head, sizeof(head)) || head.gct != LUAJIT_STRING)
        return NULL;
    size_t size = KP_MIN(head.len, (uint32_t)LUAJIT_LONGEST_STRING);
    text[size] = 0;
    return read_memory(memory, address + sizeof(head), text, size) ? kp_strdup(text) : NULL;
}

// As a traceback shows a chunk's name, but a path is whole.
static char *read_file_name(const struct memory *memory, uint64_t chunkname)
{
    KP_AUTO_FREE char *name = read_string(memory, chunkname);
    if (!name)
        return NULL;
    if (name[0] == '@' || name[0] == '=')
        return kp_strdup(name + 1);
    int shown = (int)KP_MIN(strcspn(name, "\r\n"), (size_t)SHOWN_SOURCE_BYTES);
    return kp_format("[string \"%.*s%s\"]", shown, name, name[shown] ? "..." : "");
}

static uint64_t constant_slot(const struct luajit_proto *head, uint32_t number)
{
    return head->k - (number + 1) * sizeof(uint64_t);
}

// Reads the head of a prototype, and returns its identity as the walker works it out; else 0.
static uint64_t identify(pid_t pid, uint64_t address, struct luajit_proto *head)
{
    __u64 tail[LUAJIT_TAIL_WORDS];
    if (!kp_runtime_read(pid, address, head, sizeof(*head)) ||
        !kp_lua_proto_is_sound(head, address) ||
        !kp_runtime_read(pid, address + head->sizept - sizeof(tail), tail, sizeof(tail)))
        return 0;
    uint64_t hash = luajit_mix(luajit_hash_proto(head, tail),
                               read_word(pid, luajit_mark_address(head->chunkname)));
    for (uint32_t i = 0; i < LUAJIT_HASHED_CONSTANTS && i < head->sizekgc; i++)
        hash = luajit_mix(
            hash, read_word(pid, luajit_mark_address(read_word(pid, constant_slot(head, i)))));
    return hash;
}

static void read_constants(struct kp_lua_proto *proto, const struct memory *memory)
{
    for (uint32_t i = 0; i < proto->head.sizebc; i++) {
        int number = kp_lua_key_constant(proto, i);
        if (number < 0 || proto->constants[number])
            continue;
        uint64_t string;
        memcpy(&string,
               proto->bytes + (constant_slot(&proto->head, (uint32_t)number) - proto->address),
               sizeof(string));
        proto->constants[number] = read_string(memory, string);
    }
}

static struct kp_lua_proto *read_proto(const struct memory *memory, uint64_t address,
                                       uint64_t identity)
{
    struct luajit_proto head;
    if (!read_memory(memory, address, &head, sizeof(head)) ||
        !kp_lua_proto_is_sound(&head, address))
        return NULL;
    struct kp_lua_proto *proto = KP_NEW(struct kp_lua_proto);
    *proto = (struct kp_lua_proto){address,
                                   identity,
                                   head,
                                   kp_alloc(head.sizept + 1, 1),
                                   kp_alloc(head.sizekgc + 1, sizeof(char *)),
                                   read_file_name(memory, head.chunkname)};
    if (!proto->file || !read_memory(memory, address, proto->bytes, head.sizept)) {
        free_proto(proto);
        return NULL;
    }
    read_constants(proto, memory);
    return proto;
}

static struct kp_lua_proto *copy_proto(pid_t pid, uint64_t address, uint64_t identity)
{
    struct luajit_proto head;
    if (!identity || identify(pid, address, &head) != identity)
        return NULL;
    struct kp_lua_proto *proto = read_proto(&(struct memory){.pid = pid}, address, identity);
    // It may have been freed meanwhile.
    if (identify(pid, address, &head) == identity)
        return proto;
    free_proto(proto);
    return NULL;
}

const struct kp_lua_proto *kp_lua_protos_get(struct kp_lua_protos *protos, pid_t pid,
                                             uint64_t address, uint64_t identity)
{
    uint64_t key = kp_hash_add(identity, address);
    const struct kp_map_entry *known = kp_map_find(&protos->copies, key);
    if (known)
        return known->pointer;
    struct kp_lua_proto *proto = kp_map_put(&protos->copies, key)->pointer =
        copy_proto(pid, address, identity);
    protos->bytes += sizeof(*proto) + (proto ? proto->head.sizept : 0);
    return proto;
}

void kp_lua_protos_take(struct kp_lua_protos *protos, pid_t pid,
                        const struct kp_runtime_frame *copy, const struct kp_runtime_frame *end)
{
    // The original has the constants for which a copy had no room.
    if (kp_lua_protos_get(protos, pid, copy->code, copy->detail))
        return;
    struct kp_lua_proto *proto =
        read_proto(&(struct memory){pid, copy, end}, copy->code, copy->detail);
    kp_map_put(&protos->copies, kp_hash_add(copy->detail, copy->code))->pointer = proto;
    protos->bytes += proto ? proto->head.sizept : 0;
}

const struct kp_lua_proto *kp_lua_protos_around(struct kp_lua_protos *protos, pid_t pid,
                                                uint64_t instruction)
{
    // Each page is read with as much of the next as a head may take, unless it is the last.
    uint8_t bytes[PAGE_BYTES + sizeof(struct luajit_proto)];
    for (uint64_t page = instruction & -(uint64_t)PAGE_BYTES; instruction - page < MOST_CODE_BYTES;
         page -= PAGE_BYTES) {
        size_t size = KP_MIN(instruction - page, sizeof(bytes)) & -sizeof(uint64_t);
        if (!kp_runtime_read(pid, page, bytes, size))
            break;
        for (struct luajit_proto head; size >= sizeof(head); size -= sizeof(uint64_t)) {
            memcpy(&head, bytes + size - sizeof(head), sizeof(head));
            uint64_t address = page + size - sizeof(head);
            if (!kp_lua_proto_is_sound(&head, address))
                continue;
            bool holds = (instruction - address - sizeof(head)) / sizeof(uint32_t) < head.sizebc;
            return holds ? kp_lua_protos_get(protos, pid, address, identify(pid, address, &head))
                         : NULL;
        }
    }
    return NULL;
}
