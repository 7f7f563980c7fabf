#include "symbol/kernel/query.h"

#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TEST(agrees_with_kallsyms)
{
    struct kp_kernel_query *query = kp_kernel_query_open();
    if (!query) {
        print_message("loading a BPF program is not allowed\n");
        skip();
    }
    FILE *list = fopen("/proc/kallsyms", "re");
    assert_non_null(list);
    unsigned checked = 0;
    uint64_t previous = 0;
    struct kp_kernel_symbol symbol;
    for (char line[1024]; checked < 5000 && fgets(line, sizeof(line), list);) {
        char *rest;
        uint64_t address = strtoull(line, &rest, 16);
        rest[strcspn(rest, "\n")] = '\0';
        // On arm64 the image's header comes first, and is no code.
        if (strcmp(rest + 3, "_text") == 0)
            previous = address;
        // Of aliases, both give the first. A name like those of BPF's programs may be declined.
        if (address > previous && strchr("tT", rest[1]) && strncmp(rest + 3, "bpf_", 4) != 0) {
            assert_true(kp_kernel_query_symbol(query, address, &symbol));
            assert_string_equal(symbol.name, rest + 3);
            assert_null(symbol.owner);
            assert_int_equal(symbol.start, address);
            if (checked++ && kp_kernel_query_symbol(query, address - 1, &symbol))
                assert_int_equal(symbol.start, previous);
        }
        previous = address;
    }
    fclose(list);
    assert_int_equal(checked, 5000);
    assert_false(kp_kernel_query_symbol(query, 4096, &symbol));
    kp_kernel_query_close(query);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_kallsyms)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
