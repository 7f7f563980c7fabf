#include "symbol/flow/search.h"

#include "base/map.h"
#include "base/vec.h"

// Paths beyond so many that wait their turn are dropped.
#define MOST_WAITING 256

typedef KP_VEC(struct kp_path) paths;

struct search {
    struct kp_text *text;
    kp_goal *goal;
    void *context;
    struct kp_map visited; // the depth of the stack at each position
    paths branches;        // those that have passed the fewest calls
    paths calls;           // those that have passed one more
};

void kp_path_start(struct kp_path *path, const struct kp_text *text, uint64_t position)
{
    *path = (struct kp_path){.position = position};
    kp_machine_start(&path->machine, text->isa);
}

void kp_path_call(struct kp_path *path, uint64_t callee)
{
    struct kp_value sp = path->machine.registers[path->machine.isa->sp];
    if (!path->has_called || (kp_value_is_sum(sp, path->sp_at_call.base) &&
                              sp.offsets[0] > path->sp_at_call.offsets[0])) {
        path->sp_at_call = sp;
        path->callee = callee;
    }
    path->has_called = true;
    kp_machine_call(&path->machine);
}

// Never 0.
static uint64_t depth_of(const struct kp_path *path)
{
    struct kp_value sp = path->machine.registers[path->machine.isa->sp];
    return (uint64_t)(sp.base + 1) << 40 | (uint64_t)sp.loads << 32 |
           (uint32_t)sp.offsets[sp.loads];
}

static void postpone(paths *waiting, const struct kp_path *path, uint64_t position)
{
    if (waiting->count == MOST_WAITING)
        return;
    KP_VEC_PUSH(waiting, *path);
    waiting->items[waiting->count - 1].position = position;
}

static void branch(struct search *search, struct kp_path *path, uint64_t target)
{
    const struct kp_map_entry *seen = kp_map_find(&search->visited, target);
    if (!seen)
        postpone(&search->branches, path, target);
    else if (target <= path->position && seen->number != depth_of(path))
        // A loop moves the stack pointer, as one that probes a large frame does.
        path->machine.registers[path->machine.isa->sp] = KP_UNKNOWN_VALUE;
}

// Follows one path up to its end or its next call. True at the goal.
static bool follow(struct search *search, struct kp_path *path)
{
    struct kp_text *text = search->text;
    for (; text->budget > 0; text->budget--) {
        struct kp_map_entry *visit = kp_map_put(&search->visited, path->position);
        uint8_t code[KP_LONGEST_INSTRUCTION];
        if (visit->number || !text->read(text->context, path->position, code))
            return false;
        visit->number = depth_of(path);
        if (search->goal(path, NULL, search->context))
            return true;
        struct kp_executed next = text->isa->execute(&path->machine, code);
        if (next.control != KP_CONTROL_NEXT && search->goal(path, &next, search->context))
            return true;

        uint64_t target = next.is_direct ? path->position + (uint64_t)next.distance : 0;
        if (next.control == KP_CONTROL_CALL) {
            kp_path_call(path, target);
            postpone(&search->calls, path, path->position + next.size);
        }
        if (next.control == KP_CONTROL_CALL || next.control >= KP_CONTROL_RETURN)
            return false;
        if (next.control == KP_CONTROL_BRANCH)
            branch(search, path, target);
        path->has_made_system_call |= next.control == KP_CONTROL_SYSTEM_CALL;
        path->position = next.control == KP_CONTROL_JUMP ? target : path->position + next.size;
    }
    return false;
}

bool kp_path_search(struct kp_path *path, struct kp_text *text, kp_goal *goal, void *context)
{
    struct search search = {.text = text, .goal = goal, .context = context};
    bool found;
    while (!(found = follow(&search, path)) && search.branches.count + search.calls.count > 0) {
        if (search.branches.count == 0) {
            paths empty = search.branches;
            search.branches = search.calls;
            search.calls = empty;
        }
        *path = search.branches.items[--search.branches.count];
    }
    kp_map_free(&search.visited);
    KP_VEC_FREE(&search.branches);
    KP_VEC_FREE(&search.calls);
    return found;
}
