#include "base/error.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    int errnum;
    enum kp_error_code code;
    const char *remedy;
} CAUSES[] = {
    {ENOENT, KP_ERROR_NOT_FOUND, "check the spelling, and that every directory in the path exists"},
    {ENOTDIR, KP_ERROR_NOT_FOUND, "check that every directory in the path is one"},
    {ESRCH, KP_ERROR_NOT_FOUND, "it may have exited; `ps -eL` lists what is running"},
    {EISDIR, KP_ERROR_USAGE, "name a file, not a directory"},
    {EACCES, KP_ERROR_PERMISSION, "check its owner and mode, or run as a user who has access"},
    {EPERM, KP_ERROR_PERMISSION, "run as a user who is allowed to, such as root"},
    {EROFS, KP_ERROR_PERMISSION, "choose a path on a writable file system"},
    {EMFILE, KP_ERROR_SYSTEM, "raise the limit on descriptors with `ulimit -n`"},
    {ENFILE, KP_ERROR_SYSTEM, "raise the machine's limit, fs.file-max"},
    {ENOSPC, KP_ERROR_SYSTEM, "free some space, or write to another file system"},
    {EDQUOT, KP_ERROR_SYSTEM, "free some of your quota, or write to another file system"},
    {EFBIG, KP_ERROR_SYSTEM, "raise the limit on file size with `ulimit -f`, or save fewer rows"},
    {ENOMEM, KP_ERROR_SYSTEM, "free some memory, or raise this process's limit"},
    {ENOSYS, KP_ERROR_UNSUPPORTED, "this kernel or container does not offer the call"},
    {EOPNOTSUPP, KP_ERROR_UNSUPPORTED, ""},
};

bool kp_fail(struct kp_error *err, enum kp_error_code code, const char *format, ...)
{
    *err = (struct kp_error){.code = code};
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof(err->message), format, args);
    va_end(args);
    return false;
}

bool kp_fail_errno(struct kp_error *err, int errnum, const char *format, ...)
{
    char action[sizeof(err->message) - 128];
    va_list args;
    va_start(args, format);
    vsnprintf(action, sizeof(action), format, args);
    va_end(args);

    const char *cause = strerror(errnum);
    kp_fail(err, KP_ERROR_SYSTEM, "%s: %c%s", action, tolower((unsigned char)cause[0]), cause + 1);
    err->errnum = errnum;
    for (size_t i = 0; i < KP_COUNT(CAUSES); i++) {
        if (CAUSES[i].errnum == errnum) {
            err->code = CAUSES[i].code;
            kp_error_advise(err, "%s", CAUSES[i].remedy);
        }
    }
    return false;
}

bool kp_error_advise(struct kp_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->remedy, sizeof(err->remedy), format, args);
    va_end(args);
    return false;
}

const char *kp_error_code_name(enum kp_error_code code)
{
    static const char *const NAMES[] = {
        [KP_ERROR_USAGE] = "usage",           [KP_ERROR_UNSUPPORTED] = "unsupported",
        [KP_ERROR_PERMISSION] = "permission", [KP_ERROR_NOT_FOUND] = "not_found",
        [KP_ERROR_FORMAT] = "format",         [KP_ERROR_SYSTEM] = "system",
    };
    return NAMES[code];
}
