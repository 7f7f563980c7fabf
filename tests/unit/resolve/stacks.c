#include "resolve/resolver.h"
#include "stack/dictionary.h"
#include "unit.h"

#define KERNEL UINT64_C(0xffffffff81000000)

enum {
    PID = 7,
    CODE = 0x1000,
    CODE_BYTES = 0x1000,
};

static void map_code(struct kp_resolver *resolver, uint64_t time_ns, const char *path)
{
    struct kp_change change = {
        .kind = KP_CHANGE_MAP,
        .time_ns = time_ns,
        .pid = PID,
        .tid = PID,
        .mapped = {.pid = PID,
                   .time_ns = time_ns,
                   .start = CODE,
                   .end = CODE + CODE_BYTES,
                   .executable = true,
                   .path = path},
    };
    kp_model_apply(resolver->model, &change, NULL);
}

static void open_with_code(struct kp_resolver *resolver, struct kp_modules *modules)
{
    struct kp_module *kernel = kp_modules_kernel(modules);
    kp_resolver_replay(resolver, modules, kernel, KP_ARCH_OTHER);
    kp_module_release(kernel);
    map_code(resolver, 1, "/none/a");
}

// Checks and steps over a part of a stack.
static uint32_t expect_frames(const struct kp_stacks *stacks, uint32_t stack,
                              struct kp_addresses addresses, enum kp_code_kind kind)
{
    for (size_t i = 0; i < addresses.count; i++) {
        struct kp_stack_node node = kp_stacks_node(stacks, stack);
        struct kp_location location = kp_stacks_get_location(stacks, node.location);
        assert_int_equal(node.ip, addresses.items[i]);
        assert_int_equal(kp_location_kind(location), kind);
        assert_int_equal(!!(location.flags & KP_LOCATION_RETURN), i > 0);
        assert_non_null(location.module);
        stack = node.caller;
    }
    return stack;
}

// With so few addresses, most stacks meet the cached callers of others that differ only slightly.
TEST(a_stack_is_its_own_frames_whatever_came_before)
{
    struct kp_modules *modules = kp_modules_new_recorded();
    struct kp_stacks *stacks = kp_stacks_new();
    struct kp_resolver resolver = {0};
    open_with_code(&resolver, modules);
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        uint64_t kernel[3], user[3];
        for (size_t i = 0; i < KP_COUNT(user); i++) {
            kernel[i] = KERNEL + next_random(&seed) % 3;
            user[i] = CODE + next_random(&seed) % 3;
        }
        struct kp_raw_stack raw = {.pid = PID, .time_ns = 2};
        raw.kernel = (struct kp_addresses){kernel, next_random(&seed) % 4};
        raw.user = (struct kp_addresses){user, next_random(&seed) % 4};
        raw.user_is_cut = next_random(&seed) % 3 == 0;

        enum kp_unwind_end end;
        kp_resolver_turn_to_stack(&resolver, &raw);
        uint32_t stack = kp_resolver_stack(&resolver, &raw, stacks, &end);
        stack = expect_frames(stacks, stack, raw.kernel, KP_CODE_KERNEL);
        stack = expect_frames(stacks, stack, raw.user, KP_CODE_NATIVE);
        assert_int_equal(end, raw.user_is_cut ? KP_UNWIND_TOO_DEEP : KP_UNWIND_WHOLE);
        struct kp_stack_node rest = kp_stacks_node(stacks, stack);
        assert_int_equal(kp_stacks_get_location(stacks, rest.location).flags,
                         raw.user_is_cut ? KP_LOCATION_TRUNCATED : 0);
        assert_int_equal(rest.caller, 0);
    }
    kp_resolver_close(&resolver);
    kp_stacks_release(stacks);
    kp_modules_free(modules);
}

static uint64_t random_address(uint64_t *seed)
{
    uint64_t kind = next_random(seed) % 100;
    return kind == 0 ? 0 : kind == 1 ? CODE + CODE_BYTES : CODE + next_random(seed) % 3;
}

// An empty dump changes nothing, but sends a chain through the unwinder.
TEST(plain_chains_come_to_the_same_stacks_as_unwound_ones)
{
    enum {
        THREADS = 3,
        DEPTH = 60
    };
    struct kp_modules *modules = kp_modules_new_recorded();
    struct kp_stacks *stacks = kp_stacks_new();
    struct kp_resolver resolver = {0};
    open_with_code(&resolver, modules);
    uint64_t seed = 1, users[THREADS][DEPTH], kernel[] = {KERNEL, KERNEL + 1};
    size_t depths[THREADS] = {0};
    for (uint64_t time_ns = 2; time_ns < 50000; time_ns++) {
        if (time_ns % 1000 == 0)
            map_code(&resolver, time_ns, time_ns % 3 ? "/none/a" : "/none/b");
        if (time_ns % 7000 == 0) {
            kp_stacks_release(stacks);
            stacks = kp_stacks_new();
        }
        size_t thread = next_random(&seed) % THREADS, *depth = &depths[thread];
        size_t returns = next_random(&seed) % 6, calls = next_random(&seed) % 6;
        for (*depth -= KP_MIN(*depth, returns); calls > 0 && *depth < DEPTH; calls--)
            users[thread][DEPTH - ++*depth] = random_address(&seed);
        struct kp_raw_stack raw = {.pid = PID, .tid = PID + (pid_t)thread, .time_ns = time_ns};
        raw.kernel = (struct kp_addresses){kernel, next_random(&seed) % 3};
        raw.user = (struct kp_addresses){users[thread] + DEPTH - *depth, *depth};
        raw.user_is_cut = next_random(&seed) % 8 == 0;

        enum kp_unwind_end end, unwound_end;
        kp_resolver_turn_to_stack(&resolver, &raw);
        uint32_t stack = kp_resolver_stack(&resolver, &raw, stacks, &end);
        raw.dump = &(struct kp_stack_dump){0};
        kp_resolver_turn_to_stack(&resolver, &raw);
        assert_int_equal(stack, kp_resolver_stack(&resolver, &raw, stacks, &unwound_end));
        assert_int_equal(end, unwound_end);
    }
    kp_resolver_close(&resolver);
    kp_stacks_release(stacks);
    kp_modules_free(modules);
}

// Enough for several batches, in which a stack may go on from one that is itself still queued.
TEST(queued_chains_come_to_the_same_stacks_as_unwound_ones)
{
    enum {
        CHAINS = 40000,
        DEPTH = 12
    };
    static uint64_t users[CHAINS][DEPTH];
    static struct kp_raw_stack raws[CHAINS];
    static enum kp_unwind_end ends[CHAINS];
    struct kp_modules *modules = kp_modules_new_recorded();
    struct kp_stacks *stacks = kp_stacks_new();
    struct kp_resolver resolver = {0};
    open_with_code(&resolver, modules);
    uint64_t seed = 1, kernel[] = {KERNEL, KERNEL + 1};
    for (size_t i = 0; i < CHAINS; i++) {
        size_t calls = i < 2 ? DEPTH : next_random(&seed) % DEPTH;
        for (size_t j = 0; j < DEPTH; j++)
            users[i][j] = j < calls ? random_address(&seed) : users[i - 2][j];
        struct kp_raw_stack *raw = &raws[i];
        *raw = (struct kp_raw_stack){.pid = PID, .tid = PID + (pid_t)(i % 2), .time_ns = 2};
        if (i >= 100 && next_random(&seed) % 4 == 0)
            memcpy(users[i], users[next_random(&seed) % 100], sizeof(users[i]));
        size_t returns = next_random(&seed) % 3;
        raw->kernel = (struct kp_addresses){kernel, next_random(&seed) % 3};
        raw->user = (struct kp_addresses){users[i] + returns, DEPTH - returns};
        raw->user_is_cut = next_random(&seed) % 8 == 0;
        kp_resolver_turn_to(&resolver, PID, 2);
        assert_true(kp_resolver_queue_stack(&resolver, raw, stacks, &ends[i]));
    }
    size_t count;
    const uint32_t *ids = kp_resolver_queued_stacks(&resolver, &count);
    assert_int_equal(count, CHAINS);
    for (size_t i = 0; i < CHAINS; i++) {
        enum kp_unwind_end end;
        raws[i].dump = &(struct kp_stack_dump){0};
        kp_resolver_turn_to_stack(&resolver, &raws[i]);
        assert_int_equal(ids[i], kp_resolver_stack(&resolver, &raws[i], stacks, &end));
        assert_int_equal(ends[i], end);
    }
    kp_resolver_close(&resolver);
    kp_stacks_release(stacks);
    kp_modules_free(modules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_is_its_own_frames_whatever_came_before),
        cmocka_unit_test(plain_chains_come_to_the_same_stacks_as_unwound_ones),
        cmocka_unit_test(queued_chains_come_to_the_same_stacks_as_unwound_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
