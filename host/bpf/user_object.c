#include "bpf/user_object.h"

#include "base/buffer.h"
#include "base/capability.h"
#include "bpf/object.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    // How much of the end of libbpf's warnings an error quotes.
    QUOTED_BYTES = 600,
};

static struct kp_buffer warnings;

__attribute__((format(printf, 2, 0))) static int note(enum libbpf_print_level level,
                                                      const char *format, va_list arguments)
{
    KP_AUTO_FREE char *text = NULL;
    if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0) {
        text = NULL;
        return 0;
    }
    if (getenv("KPERF_BPF_LOG"))
        fputs(text, stderr);
    // What follows the verifier's log only repeats that loading failed.
    if (!warnings.bytes || !strstr(warnings.bytes, "END PROG LOAD LOG"))
        kp_buffer_append_text(&warnings, text);
    return 0;
}

static void listen_to_libbpf(void)
{
    kp_buffer_free(&warnings);
    libbpf_set_print(note);
}

static bool conclude(bool succeeded, const char *verb, const char *name, struct kp_error *err)
{
    int errnum = errno;
    libbpf_set_print(NULL);
    if (succeeded)
        return true;
    char cause[128];
    libbpf_strerror(errnum, cause, sizeof(cause));
    const char *quoted = warnings.bytes ? warnings.bytes : "";
    if (warnings.size > QUOTED_BYTES) {
        quoted += warnings.size - QUOTED_BYTES;
        quoted += strcspn(quoted, "\n") + 1 < strlen(quoted) ? strcspn(quoted, "\n") + 1 : 0;
    }
    int length = (int)strlen(quoted);
    length -= length > 0 && quoted[length - 1] == '\n';
    if (errnum == EPERM || (errnum == EACCES && !kp_may_load_bpf())) {
        kp_fail_errno(err, errnum, "cannot %s \"%s\"", verb, name);
        return kp_error_advise(err, "run as root, on a kernel that allows programs of its type");
    }
    if (strstr(quoted, "END PROG LOAD LOG"))
        snprintf(cause, sizeof(cause), "the verifier refuses it");
    kp_fail(err, errnum >= __LIBBPF_ERRNO__START ? KP_ERROR_FORMAT : KP_ERROR_UNSUPPORTED,
            "cannot %s \"%s\": %s%s%.*s", verb, name, cause, length ? "\n" : "", length, quoted);
    err->errnum = errnum;
    return kp_error_advise(err, "KPERF_BPF_LOG=1 shows all that libbpf and the verifier say");
}

bool kp_user_object_open(struct kp_user_object *user, const char *path, struct kp_error *err)
{
    if (access(path, R_OK) != 0)
        return kp_fail_errno(err, errno, "cannot read \"%s\"", path);
    listen_to_libbpf();
    user->object = bpf_object__open_file(path, NULL);
    if (conclude(user->object, "read", path, err))
        return true;
    err->code = KP_ERROR_FORMAT;
    return kp_error_advise(err, "give what `clang -target bpf -O2 -g -c` makes");
}

bool kp_user_object_load(struct kp_user_object *user, struct kp_error *err)
{
    if (!kp_bpf_has_descriptors(user->object, err))
        return false;
    listen_to_libbpf();
    user->is_loaded = bpf_object__load(user->object) == 0;
    return conclude(user->is_loaded, "load", bpf_object__name(user->object), err);
}

bool kp_user_object_write(const struct kp_user_object *user, struct bpf_map *section, size_t offset,
                          const void *bytes, size_t size, struct kp_error *err)
{
    size_t room = bpf_map__value_size(section);
    char *memory = user->is_loaded
                       ? mmap(NULL, room, PROT_WRITE, MAP_SHARED, bpf_map__fd(section), 0)
                       : (char *)bpf_map__initial_value(section, &room);
    if (!memory || memory == MAP_FAILED)
        return kp_fail(err, KP_ERROR_UNSUPPORTED, "the variables of \"%s\" cannot be changed",
                       bpf_map__name(section));
    memcpy(memory + offset, bytes, size);
    if (user->is_loaded)
        munmap(memory, room);
    return true;
}

static bool keep_link(struct kp_user_object *user, const struct bpf_program *program,
                      struct bpf_link *link, struct kp_error *err)
{
    if (!conclude(link, "attach", bpf_program__name(program), err))
        return false;
    KP_VEC_PUSH(&user->links, link);
    return true;
}

bool kp_user_object_attach(struct kp_user_object *user, const struct bpf_program *program,
                           struct kp_error *err)
{
    listen_to_libbpf();
    return keep_link(user, program, bpf_program__attach(program), err);
}

bool kp_user_object_attach_usdt(struct kp_user_object *user, const struct bpf_program *program,
                                int file_fd, const char *provider, const char *name,
                                struct kp_error *err)
{
    KP_AUTO_FREE char *path = kp_format("/proc/self/fd/%d", file_fd);
    listen_to_libbpf();
    return keep_link(user, program,
                     bpf_program__attach_usdt(program, -1, path, provider, name, NULL), err);
}

void kp_user_object_detach(struct kp_user_object *user)
{
    KP_VEC_EACH (link, &user->links)
        bpf_link__destroy(*link);
    KP_VEC_FREE(&user->links);
}

void kp_user_object_close(struct kp_user_object *user)
{
    kp_user_object_detach(user);
    bpf_object__close(user->object);
    user->object = NULL;
}
