#include "resolve/resolver.h"
#include "stack/dictionary.h"
#include "unit.h"

#define KERNEL UINT64_C(0xffffffff81000000)

enum {
    PID = 7,
    CODE = 0x1000,
    CODE_BYTES = 0x1000,
};

static void open_with_code(struct kp_resolver *resolver, struct kp_modules *modules)
{
    struct kp_module *kernel = kp_modules_kernel(modules);
    kp_resolver_replay(resolver, modules, kernel, KP_ARCH_OTHER);
    kp_module_release(kernel);
    struct kp_change change = {
        .kind = KP_CHANGE_MAP,
        .time_ns = 1,
        .pid = PID,
        .tid = PID,
        .mapped = {.pid = PID,
                   .time_ns = 1,
                   .start = CODE,
                   .end = CODE + CODE_BYTES,
                   .executable = true,
                   .path = "/none/a"},
    };
    kp_model_apply(resolver->model, &change, NULL);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_is_its_own_frames_whatever_came_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
