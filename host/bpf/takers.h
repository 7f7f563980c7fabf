// The programs that take stacks for the writers of one ring: bpf/ask_stack.h and bpf/taker.h.
//
// Nothing is verified before it pays. The first takers send only dumps. Once there have been enough
// of those they are replaced by ones with the walker, and again by ones with a runtime's hooks when
// a process has that runtime. Each replacement is atomic, so no stack is lost to it. For the loop
// thread only.
#pragma once

#include "base/vec.h"
#include "bpf/program.h"
#include "bpf/ring.h"
#include "process/target.h"

struct bpf_program;
struct kp_taker;

// Zeroed, it is closed. It must not move while it is open.
struct kp_takers {
    // Set these before opening, for a sampler: see struct kp_stack_settings.
    bool takes_samples;
    bool sends_samples;
    bool follows_samples;

    const struct kp_ring *ring;
    int scope_map;
    uint32_t known_runtimes; // those that it may come to have
    uint32_t runtimes;       // whose hooks it has
    bool walks;
    KP_VEC(struct kp_taker) loaded; // one for each kind of program that asks for stacks
    KP_VEC(int) retired; // programs that were replaced, and whose frames samples may yet have
    struct {
        const struct bpf_program *iterator; // NULL until one has been completed
        int program;
    } completed; // the latest: a source may be started many times
};

// Joins the walker. The ring must be open by the first of the calls below, and the target have a
// scope. Close it after a failure too.
bool kp_takers_open(struct kp_takers *takers, const struct kp_ring *ring,
                    const struct kp_target *target, struct kp_error *err);
void kp_takers_close(struct kp_takers *takers);

// A borrowed descriptor of the program array that has the taker for programs of that kind, or -1.
int kp_takers_map(struct kp_takers *takers, const struct kp_program *kind, struct kp_error *err);

// What a generated program gives as the descriptor of that map, before its kind is known. The
// baseline's programs write to the ring themselves, so for them it is the ring.
int kp_takers_placeholder(const struct kp_takers *takers);

// Replaces the placeholders in the instructions of a program of that kind.
bool kp_takers_bind(const struct kp_program *kind, void *code, size_t size, struct kp_error *err);

// Keeps a taker in `map` if `program`, which libbpf has loaded, calls through that.
bool kp_takers_serve(struct kp_takers *takers, const struct bpf_program *program, int map,
                     struct kp_error *err);

// Loads a copy of a task iterator that libbpf has loaded, in which kp_ask_for_task takes stacks.
// Gives a descriptor that is borrowed until the next call; -1 if the program asks for none, or on
// failure.
int kp_takers_complete(struct kp_takers *takers, const struct bpf_program *iterator);

// Brings in the walker, or more hooks, if they have come to be needed.
void kp_takers_update(struct kp_takers *takers);
