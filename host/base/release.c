#include "base/release.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

bool kp_kernel_is_at_least(const char *version)
{
    struct utsname system;
    uname(&system);
    return strverscmp(system.release, version) >= 0;
}

bool kp_fail_old_kernel(struct kp_error *err, const char *version, const char *format, ...)
{
    char what[sizeof(err->message) / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);
    struct utsname system;
    uname(&system);
    kp_fail(err, KP_ERROR_UNSUPPORTED, "%s needs Linux %s or later, and this is %s", what, version,
            system.release);
    return kp_error_advise(err,
                           "use a later kernel; `kperf-lua doctor` shows what works on this one");
}
