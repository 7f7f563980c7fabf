// A library to make copies of: each gets its own number in place of the zeros, in the name of the
// function and in the build id, which spells the same.
// flags: -shared -fPIC -nostartfiles -Wl,--build-id=0x706c7567696e5f3030303030303030303030302e

static __attribute__((noinline)) void plugin_000000(volatile char *page)
{
    *page = 1;
}

void enter(char *page);

void enter(char *page)
{
    plugin_000000(page);
}
