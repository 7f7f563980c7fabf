// A user's own BPF object file. libbpf's calls tell what is in it. For the loop thread only.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <bpf/libbpf.h>

// Zeroed, it is closed.
struct kp_user_object {
    struct bpf_object *object;
    bool is_loaded;
    KP_VEC(struct bpf_link *) links;
};

// Reads it. Close it after a failure too.
bool kp_user_object_open(struct kp_user_object *user, const char *path, struct kp_error *err);
bool kp_user_object_load(struct kp_user_object *user, struct kp_error *err);
void kp_user_object_close(struct kp_user_object *user);

// Changes bytes within a section of variables, and no others, before or after loading.
bool kp_user_object_write(const struct kp_user_object *user, struct bpf_map *section, size_t offset,
                          const void *bytes, size_t size, struct kp_error *err);

// Attaches a program where its section says. With no such place, `err->errnum` is EOPNOTSUPP.
bool kp_user_object_attach(struct kp_user_object *user, const struct bpf_program *program,
                           struct kp_error *err);
// Attaches one that reads its arguments through libbpf's usdt.bpf.h.
bool kp_user_object_attach_usdt(struct kp_user_object *user, const struct bpf_program *program,
                                int file_fd, const char *provider, const char *name,
                                struct kp_error *err);
void kp_user_object_detach(struct kp_user_object *user);
