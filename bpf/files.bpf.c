// A row for each call that opens, closes, reads, writes or syncs a file.
#include "call.h"
#include "path.h"

#define AT_FDCWD (-100)

enum type {
    IGNORED,
    OPEN,
    CLOSE,
    READ,
    WRITE,
    SYNC,
};

// By a call's number. Arguments are counted from 1, and 0 is none.
const volatile __u8 types[MAX_CALLS];
const volatile __u8 fd_arguments[MAX_CALLS];   // for an open, the directory that it starts from
const volatile __u8 name_arguments[MAX_CALLS]; // the path that an open is given

struct file_row {
    struct kp_row head;
    __u32 type;
    __u32 syscall;
    __s32 fd;
    __u32 errno;
    __s64 size;
    __s64 ret;
    __u64 arg1, arg2, arg3, arg4;
    struct kp_path path;
};

KP_ROW_TYPE(struct file_row);

struct thread {
    struct call call;
    struct file *file; // that the descriptor stood for at the start
    struct file_row row;
};

static __always_inline struct file *file_of(struct task_struct *task, __u32 fd)
{
    struct files_struct *files = KP_FIELD(task, files);
    struct fdtable *table = KP_FIELD(files, fdt);
    if (fd >= KP_FIELD(table, max_fds))
        return 0;
    return KP_PEEK(struct file *, KP_FIELD(table, fd), fd * sizeof(void *));
}

static __always_inline __u64 argument(const struct call *call, const volatile __u8 *places,
                                      __u64 absent)
{
    __u64 index = places[call->number % MAX_CALLS] - 1ull;
    barrier_var(index);
    return index < 4 ? call->arguments[index] : absent;
}

static __always_inline bool is_traced(__u64 number)
{
    __u64 index = number % MAX_CALLS;
    barrier_var(number);
    return number < MAX_CALLS && types[index] != IGNORED;
}

static __always_inline bool note_start(const struct kp_tracer *tracer, void *context,
                                       struct thread *thread, struct task_struct *task)
{
    thread->row.type = types[thread->call.number % MAX_CALLS];
    thread->row.fd = argument(&thread->call, fd_arguments, AT_FDCWD);
    thread->file = file_of(task, thread->row.fd);
    // Afterwards the file may be no more.
    if (thread->row.type == CLOSE)
        kp_path_of_file(&thread->row.path, thread->file);
    return true;
}

// Like bpf_probe_read_user_str, from another task. The page after the string's may be missing.
static __always_inline __u64 copy_string_from(struct task_struct *task, char *to, const char *from)
{
    __u64 in_page = KP_PATH_BYTES - (__u64)from % KP_PATH_BYTES;
    barrier_var(in_page);
    if (bpf_copy_from_user_task(to, KP_PATH_BYTES, from, task, 0) != 0 && in_page <= KP_PATH_BYTES)
        bpf_copy_from_user_task(to, in_page, from, task, 0);
    return bpf_probe_read_kernel_str(to, KP_PATH_BYTES, to);
}

// For an open that has given no file.
static __always_inline void write_given_path(struct thread *thread, struct task_struct *task,
                                             bool is_current)
{
    struct kp_path *path = &thread->row.path;
    const char *given = (const char *)argument(&thread->call, name_arguments, 0);
    kp_path_clear(path);
    __u64 size = is_current ? bpf_probe_read_user_str(path->text + 1, KP_PATH_BYTES, given)
                            : copy_string_from(task, path->text + 1, given);
    barrier_var(size);
    if (size < 2 || size > KP_PATH_BYTES)
        return;
    path->text[0] = KP_PATH_GIVEN;
    path->size = size;

    struct file *directory = thread->file;
    bool from_cwd = thread->row.fd == AT_FDCWD;
    bool from_root = path->text[1] == '/';
    if (!from_root && !from_cwd && !directory) {
        kp_path_clear(path);
        return;
    }
    path->text[size] = path->text[size + 1] = '/';
    path->size = size + 2;
    struct fs_struct *own = BPF_CORE_READ(task, fs);
    struct path *start = from_root ? &own->root : from_cwd ? &own->pwd : &directory->f_path;
    kp_path_climb(path, BPF_CORE_READ(start, dentry), BPF_CORE_READ(start, mnt));
}

static __always_inline void send(const struct kp_tracer *tracer, struct thread *thread,
                                 struct task_struct *task, bool finished)
{
    struct file_row *row = &thread->row;
    bool failed = !finished || row->ret < 0;
    row->size = row->ret;
    __builtin_memcpy(&row->arg1, thread->call.arguments, 4 * sizeof(row->arg1));
    if (failed || (row->type != READ && row->type != WRITE))
        KP_OMIT(row, size);

    if (row->type == OPEN && failed) {
        write_given_path(thread, task, finished);
        KP_OMIT(row, fd);
    } else if (row->type != CLOSE) {
        if (row->type == OPEN)
            row->fd = row->ret;
        struct file *file = file_of(task, row->fd);
        // Another thread may have closed it meanwhile. A call that goes on still holds it.
        if (row->type != OPEN && file != thread->file)
            file = finished ? 0 : thread->file;
        kp_path_of_file(&row->path, file);
    }
    if (row->type != OPEN && !fd_arguments[thread->call.number % MAX_CALLS])
        KP_OMIT(row, fd);
    kp_tracer_send(tracer, row, KP_BYTES_WITH_PATH(row));
}

#include "call_programs.h"
