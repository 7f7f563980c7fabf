// What only the host needs of LuaJIT's layouts; luajit_process.h has the rest.
// tests/spec/runtimes/luajit_layout.c compares both with LuaJIT's own headers.
#pragma once

#include "programs/runtime/luajit_process.h"

#include <stdint.h>

// The C frame of each architecture, as lj_frame.h has it.
#define LUAJIT_CFRAME_X86_64                                                           \
    {                                                                                  \
        .cframe_size = 80, .cframe_pc = 24, .cframe_previous = 32, .cframe_results = 8 \
    }
#define LUAJIT_CFRAME_ARM64                                                            \
    {                                                                                  \
        .cframe_size = 208, .cframe_pc = 8, .cframe_previous = 0, .cframe_results = 40 \
    }

// The start of a GCtrace, as lj_jit.h has it.
struct luajit_trace {
    uint64_t nextgc;
    uint8_t marked, gct;
    uint16_t nsnap;
    uint32_t nins;
    uint64_t unused, gclist, ir;
    uint32_t nk, nsnapmap;
    uint64_t snap, snapmap, startpt, startpc;
    uint32_t startins, szmcode;
    uint64_t mcode;
};

struct luajit_snapshot {
    uint32_t mapofs;
    uint16_t ref, mcofs;
    uint8_t nslots, topslot, nent, count;
};

// The jit_State follows the global_State, and has its array of traces within this many words.
#define STATE_WORDS 320

// An entry of a snapshot has a slot, flags, and the index of the slot's value in the IR.
enum {
    ENTRY_SLOT_SHIFT = 24,
    ENTRY_FRAME = 0x10000,
    ENTRY_CONTINUATION = 0x20000,
    ENTRY_REFERENCE = 0xffff,
};

// See lj_bc.h.
enum opcode {
    ISLT = 0,
    ISGE,
    ISLE,
    ISGT,
    ISEQV,
    ISNEP = 11,
    ISTC,
    ISFC,
    MOV = 18,
    NOT,
    UNM,
    LEN,
    ADDVN,
    POW = 37,
    CAT,
    KPRI = 43,
    KNIL,
    UGET,
    FNEW = 51,
    TNEW,
    TDUP,
    GGET,
    GSET,
    TGETV,
    TGETS,
    TGETB,
    TGETR,
    TSETV,
    TSETS,
    TSETB,
    TSETM,
    TSETR,
    CALLM,
    CALL,
    CALLMT,
    CALLT,
    ITERC,
    ITERN,
    VARG,
    ISNEXT,
    RETM,
    FORI = 77,
    JITERL = 84,
};
