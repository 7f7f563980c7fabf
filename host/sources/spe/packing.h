// What an SPE row holds until a script reads its columns. Records come by the million from few
// instructions and threads, so most columns share one of two codes, and the others one of two
// words.
#pragma once

#include "sources/spe/columns.h"
#include "sources/spe/finder.h"
#include "spe/digest.h"
#include "table/builder.h"
#include "table/encoder.h"

// A site is an instruction, with all that a record says of it but addresses, counters and time.
struct kp_spe_site {
    uint64_t pc;
    uint32_t location;
    uint32_t midr;
    uint64_t kind;
    uint64_t events;
};

// A runner is a thread on a CPU. Each member is -1 if unknown.
struct kp_spe_runner {
    int64_t cpu;
    int64_t pid;
    int64_t tid;
    int64_t comm;
};

// For either kind of key.
#define KP_SPE_ENCODER ((struct kp_encoder){.key_words = 4})

enum kp_spe_pack {
    KP_SPE_SITES,     // codes
    KP_SPE_RUNNERS,   // codes
    KP_SPE_LATENCIES, // a digest's words
    KP_SPE_ADDRESSES, // the same, with the locations of the data addresses
    KP_SPE_PACK_COUNT,
};

// Some rows, packed.
struct kp_spe_packs {
    struct kp_encoder sites;
    struct kp_encoder runners;
    struct kp_column *columns[KP_SPE_PACK_COUNT];
    const struct kp_builder *builder; // whose generation their locations and strings are of
};

// An empty column of that kind, whose locations and strings would be those of `packs`.
struct kp_column *kp_spe_column_new(const struct kp_spe_packs *packs, enum kp_spe_column which);

// Sets each of `columns` that the packs hold values for to a new packed column.
void kp_spe_packs_columns(const struct kp_spe_packs *packs,
                          struct kp_column *columns[KP_SPE_FIRST_RARE_COLUMN]);
