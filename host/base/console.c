#include "base/console.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool status_shown;

void kp_console_status(const char *text)
{
    if (text && isatty(STDERR_FILENO)) {
        KP_AUTO_BUFFER struct kp_buffer line = {0};
        kp_text_printable(&line, text, strlen(text));
        // It goes after the cursor, which stays put, so an unfinished line such as a prompt is
        // kept. Wrapping is off meanwhile, to keep it to one line in a narrow window.
        fprintf(stderr, "\0337\033[K\033[?7l%s\033[?7h\0338", line.bytes);
        status_shown = true;
    } else if (status_shown) {
        fputs("\033[K", stderr);
        status_shown = false;
    }
}

void kp_console_say(const char *text)
{
    KP_AUTO_BUFFER struct kp_buffer out = {0};
    kp_buffer_append_text(&out, "kperf-lua: ");
    do {
        size_t length = strcspn(text, "\n\t");
        kp_text_printable(&out, text, length);
        text += length;
        kp_buffer_append_text(&out, *text == '\t' ? "  " : "\n");
    } while (*text++);

    kp_console_status(NULL);
    fflush(stdout);
    fputs(out.bytes, stderr);
}

void kp_warn(const char *format, ...)
{
    static struct kp_map said;

    char text[2048] = "warning: ";
    size_t prefix = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + prefix, sizeof(text) - prefix, format, args);
    va_end(args);

    if (kp_map_put(&said, kp_hash_bytes(text, strlen(text)))->number++ == 0)
        kp_console_say(text);
}
