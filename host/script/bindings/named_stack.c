// Making a stack of names and frames.
#include "script/table_box.h"
#include "stack/named.h"

static uint64_t address_field(lua_State *L, const char *field)
{
    uint64_t address = 0;
    lua_getfield(L, -1, field);
    kp_lua_to_address(L, -1, &address);
    lua_pop(L, 1);
    return address;
}

static enum kp_code_kind kind_of_frame(lua_State *L)
{
    enum kp_code_kind kind = kp_code_kind_of_language(kp_lua_get_text(L, -1, "lang"));
    if (kind != KP_CODE_NATIVE)
        return kind;
    return kp_lua_get_boolean(L, -1, "kernel") ? KP_CODE_KERNEL : KP_CODE_NATIVE;
}

// Of the name or frame on top of the stack. Gives whether it is inlined, and else completes `site`.
static bool read_frame(lua_State *L, struct kp_source_frame *frame, struct kp_named_site *site)
{
    if (lua_type(L, -1) == LUA_TSTRING) {
        *frame = (struct kp_source_frame){.func = lua_tostring(L, -1)};
        return false;
    }
    *frame = (struct kp_source_frame){.func = kp_lua_get_text(L, -1, "func"),
                                      .file = kp_lua_get_text(L, -1, "file"),
                                      .line = (uint32_t)kp_lua_get_number(L, -1, "line", 0)};
    luaL_argcheck(L, frame->func, 1, "a frame without a function");
    if (kp_lua_get_boolean(L, -1, "inlined"))
        return true;
    const char *module = kp_lua_get_text(L, -1, "module");
    site->module = module ? module : site->module;
    site->kind = kind_of_frame(L);
    site->ip = address_field(L, "ip");
    site->vaddr = address_field(L, "vaddr");
    return false;
}

static int from_frames(lua_State *L)
{
    size_t count = kp_lua_check_list(L, 1), site_count = 0;
    KP_AUTO_FREE struct kp_source_frame *frames = kp_alloc(count + 1, sizeof(*frames));
    KP_AUTO_FREE struct kp_named_site *sites = kp_alloc(count + 1, sizeof(*sites));
    for (size_t i = 0; i < count; i++) {
        struct kp_named_site *site = &sites[site_count];
        if (site->frame_count++ == 0) {
            site->frames = &frames[i];
            site->module = "[unknown]";
        }
        lua_rawgeti(L, 1, (int)i + 1);
        bool inlined = read_frame(L, &frames[i], site);
        lua_pop(L, 1);
        site_count += !inlined || i + 1 == count || site->frame_count == KP_MAX_INLINE_FRAMES;
    }
    struct kp_lua_stack **box = kp_lua_new_box(L, &kp_lua_stack_class);
    struct kp_lua_stack *stack = *box = KP_NEW(struct kp_lua_stack);
    stack->dictionary = kp_dictionary_retain(kp_stacks_dictionary(kp_named_stacks()));
    while (site_count)
        stack->id = kp_named_stacks_push(stack->id, &sites[--site_count]);
    return 1;
}

int kp_bind_named_stack(lua_State *L)
{
    static const luaL_Reg functions[] = {{"from_frames", from_frames}, {NULL, NULL}};
    // Loading that module completes the class of stacks.
    kp_lua_push_function(L, "kperf.native.stack", "at");
    luaL_newlib(L, functions);
    return 1;
}
