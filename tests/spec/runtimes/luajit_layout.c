// Compares our layouts of LuaJIT with a version's own headers, and prints each difference.
// LUAJIT_TARGET chooses the architecture, as in a cross-build.
#include <lj_bc.h>
#include <lj_dispatch.h>
#include <lj_frame.h>
#include <lj_jit.h>
#include <lj_obj.h>
#include <stdio.h>

#include "runtime/luajit/layouts.h"

static void compare(const char *name, long ours, long theirs)
{
    if (ours != theirs)
        printf("%s is %ld, not %ld\n", name, theirs, ours);
}

#define SAME(ours, theirs) compare(#ours, (long)(ours), (long)(theirs))
#define HOLDS(condition) SAME(condition, 1)
#define FIELD(type, name) (offsetof(type, name) * 100 + sizeof(((type *)0)->name))
// Its offset and its size.
#define AT(name) compare(#name, FIELD(OURS, name), FIELD(THEIRS, name))
#define OPCODE(name) SAME(name, BC_##name)

static void compare_objects(void)
{
#define OURS struct luajit_thread
#define THEIRS lua_State
    AT(gct), AT(glref), AT(base), AT(maxstack), AT(stack), AT(cframe);
#undef OURS
#undef THEIRS
#define OURS struct luajit_function
#define THEIRS GCfuncL
    AT(gct), AT(ffid), AT(pc);
#undef OURS
#undef THEIRS
#define OURS struct luajit_proto
#define THEIRS GCproto
    AT(gct), AT(sizebc), AT(k), AT(uv), AT(sizekgc), AT(sizekn), AT(sizept), AT(sizeuv);
    AT(chunkname), AT(firstline), AT(numline), AT(lineinfo), AT(uvinfo), AT(varinfo);
    SAME(sizeof(OURS), sizeof(THEIRS));
#undef OURS
#undef THEIRS
#define OURS struct luajit_string
#define THEIRS GCstr
    AT(gct), AT(sid), AT(hash), AT(len);
    SAME(sizeof(OURS), sizeof(THEIRS));
#undef OURS
#undef THEIRS
    SAME(LUAJIT_STRING, ~LJ_TSTR), SAME(LUAJIT_THREAD, ~LJ_TTHREAD), SAME(LUAJIT_PROTO, ~LJ_TPROTO);
    SAME(LUAJIT_FUNCTION, ~LJ_TFUNC), SAME(LUAJIT_TRACE, ~LJ_TTRACE);
    SAME(LUAJIT_POINTER_MASK, LJ_GCVMASK);
}

static void compare_state(void)
{
    SAME(LUAJIT_VMSTATE, offsetof(global_State, vmstate));
    SAME(LUAJIT_VMSTATE_EXIT, ~LJ_VMST_EXIT);
    SAME(offsetof(global_State, jit_base), offsetof(global_State, cur_L) + 8);
    HOLDS(offsetof(global_State, cur_L) - LUAJIT_CURRENT_START < 8 * (LUAJIT_CURRENT_WORDS - 1));
    HOLDS(offsetof(GG_State, J.sizetrace) - offsetof(GG_State, g) < 8 * STATE_WORDS);
    SAME(offsetof(jit_State, freetrace), offsetof(jit_State, trace) + 8);
    SAME(offsetof(jit_State, sizetrace), offsetof(jit_State, trace) + 12);
}

static void compare_frames(void)
{
#if LJ_TARGET_X64
    const struct luajit_process ours = LUAJIT_CFRAME_X86_64;
#else
    const struct luajit_process ours = LUAJIT_CFRAME_ARM64;
#endif
    SAME(ours.cframe_size, CFRAME_SIZE), SAME(ours.cframe_pc, CFRAME_OFS_PC);
    SAME(ours.cframe_previous, CFRAME_OFS_PREV), SAME(ours.cframe_results, CFRAME_OFS_NRES);
    SAME(LUAJIT_CFRAME_THREAD, CFRAME_OFS_L), SAME(LUAJIT_CFRAME_FLAGS, ~CFRAME_RAWMASK);
    SAME(LUAJIT_LINK_LUA, FRAME_LUA), SAME(LUAJIT_LINK_C, FRAME_C);
    SAME(LUAJIT_LINK_CONTINUATION, FRAME_CONT), SAME(LUAJIT_LINK_VARARG, FRAME_VARG);
    SAME(LUAJIT_LINK_PROTECTED_C, FRAME_CP), SAME(LUAJIT_LINK_PCALL, FRAME_PCALL);
    SAME(LUAJIT_LINK_TYPE, FRAME_TYPE), SAME(LUAJIT_LINK_FULL_TYPE, FRAME_TYPEP);
    SAME(LUAJIT_FFI_CALLBACK, LJ_CONT_FFI_CALLBACK);
}

static void compare_traces(void)
{
#define OURS struct luajit_trace
#define THEIRS GCtrace
    AT(gct), AT(nsnap), AT(ir), AT(nsnapmap), AT(snap), AT(snapmap), AT(szmcode), AT(mcode);
#undef OURS
#undef THEIRS
#define OURS struct luajit_snapshot
#define THEIRS SnapShot
    AT(mapofs), AT(mcofs), AT(nent);
    SAME(sizeof(OURS), sizeof(THEIRS));
    SAME(1 << ENTRY_SLOT_SHIFT, SNAP(1, 0, 0)), SAME(ENTRY_REFERENCE, snap_ref(~0u));
    SAME(ENTRY_FRAME, SNAP_FRAME), SAME(ENTRY_CONTINUATION, SNAP_CONT);
}

// Those between these follow from them.
static void compare_opcodes(void)
{
    OPCODE(ISLT), OPCODE(ISEQV), OPCODE(ISNEP), OPCODE(ISFC), OPCODE(MOV), OPCODE(ADDVN);
    OPCODE(POW), OPCODE(CAT), OPCODE(KPRI), OPCODE(UGET), OPCODE(FNEW), OPCODE(GGET), OPCODE(TGETS);
    OPCODE(TSETR), OPCODE(CALLM), OPCODE(ITERN), OPCODE(RETM), OPCODE(FORI), OPCODE(JITERL);
}

int main(void)
{
    compare_objects();
    compare_state();
    compare_frames();
    compare_traces();
    compare_opcodes();
}
