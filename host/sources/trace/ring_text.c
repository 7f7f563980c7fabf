#include "sources/trace/ring_text.h"

#include "programs/path_format.h"

#include <stdbool.h>
#include <string.h>

const char *kp_errno_name(int errnum)
{
    enum {
        FIRST_OF_KERNEL = 512
    };
    static const char *const OF_KERNEL[] = {
        "ERESTARTSYS", "ERESTARTNOINTR",        "ERESTARTNOHAND",
        "ENOIOCTLCMD", "ERESTART_RESTARTBLOCK", [12] = "ENOTSUPP",
    };
    size_t index = (size_t)errnum - FIRST_OF_KERNEL;
    return index < KP_COUNT(OF_KERNEL) ? OF_KERNEL[index] : strerrorname_np(errnum);
}

// Appends a slash before each name.
static void append_reversed(const char *names, size_t size, struct kp_buffer *path)
{
    while (size > 0) {
        const char *slash = memrchr(names, '/', size - 1);
        size_t start = slash ? (size_t)(slash - names) + 1 : 0;
        kp_buffer_append(path, "/", 1);
        kp_buffer_append(path, names + start, size - 1 - start);
        size = start;
    }
}

// Leaves out "." and empty names. What ".." leads to depends on links, so it stays.
static void append_given(const char *given, size_t size, struct kp_buffer *path)
{
    for (const char *end = given + size; given < end;) {
        const char *slash = memchr(given, '/', (size_t)(end - given));
        size_t length = (size_t)((slash ? slash : end) - given);
        if (length > 1 || (length == 1 && *given != '.')) {
            kp_buffer_append(path, "/", 1);
            kp_buffer_append(path, given, length);
        }
        given += length + (slash != NULL);
    }
}

static void spell_given(const char *text, size_t size, struct kp_buffer *path)
{
    size_t given = size;
    while (given >= 2 && memcmp(text + given - 2, "//", 2) != 0)
        given--;
    append_reversed(text + given, size - given, path);
    append_given(text, given, path);
}

// As /proc/PID/fd shows them.
static void spell_labelled(const char *text, size_t size, struct kp_buffer *path)
{
    const char *first = memchr(text, '/', size);
    const char *last = memrchr(text, '/', size);
    if (first == last)
        return;
    unsigned long long inode = 0;
    for (const char *digit = text + size - 1; digit > last; digit--)
        inode = inode << 4 | (unsigned)(*digit - 'a');
    int length = (int)(last - first - 1);
    if (strncmp(text, "pipefs/", 7) == 0)
        kp_buffer_printf(path, "pipe:[%llu]", inode);
    else if (strncmp(text, "sockfs/", 7) == 0)
        kp_buffer_printf(path, "socket:[%llu]", inode);
    else if (strncmp(text, "anon_inodefs/", 13) == 0)
        kp_buffer_printf(path, "anon_inode:%.*s", length, first + 1);
    else if (length == 0 || (length == 1 && first[1] == '/'))
        kp_buffer_printf(path, "%.*s:[%llu]", (int)(first - text), text, inode);
    else
        kp_buffer_printf(path, "/%.*s (deleted)", length, first + 1);
}

void kp_path_spell(const char *bytes, size_t size, struct kp_buffer *path)
{
    enum kp_path_form form = (enum kp_path_form)bytes[0];
    if (form == KP_PATH_CUT)
        kp_buffer_append_text(path, "...");
    if (form == KP_PATH_GIVEN)
        spell_given(bytes + 1, size - 1, path);
    else if (form == KP_PATH_LABELLED)
        spell_labelled(bytes + 1, size - 1, path);
    else
        append_reversed(bytes + 1, size - 1, path);
    if (path->size == 0)
        kp_buffer_append_text(path, "/");
    if (form == KP_PATH_DELETED)
        kp_buffer_append_text(path, " (deleted)");
}
