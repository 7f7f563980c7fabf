// Files compiled into the binary by kp_embed() of host/cmake/embed.cmake.
#pragma once

// An array of these ends with a NULL name. A zero byte follows each file's content.
struct kp_embedded {
    const char *name;
    const char *begin;
    const char *end;
};

// NULL if `files` has none of that name.
const struct kp_embedded *kp_embedded_find(const struct kp_embedded *files, const char *name);
