#include "table/strings.h"

#include "base/buffer.h"
#include "base/vec.h"
#include "table/index.h"

struct kp_strings {
    size_t references;
    struct kp_buffer text;
    KP_VEC(size_t) starts; // by id, and one more for the end
    struct kp_index index;
};

static void add(struct kp_strings *strings, const char *bytes, size_t size)
{
    kp_buffer_append(&strings->text, bytes, size);
    kp_buffer_append(&strings->text, "", 1);
    KP_VEC_PUSH(&strings->starts, strings->text.size);
}

struct kp_strings *kp_strings_new(void)
{
    struct kp_strings *strings = KP_NEW(struct kp_strings);
    strings->references = 1;
    KP_VEC_PUSH(&strings->starts, 0);
    add(strings, "", 0);
    return strings;
}

struct kp_strings *kp_strings_retain(struct kp_strings *strings)
{
    strings->references++;
    return strings;
}

void kp_strings_release(struct kp_strings *strings)
{
    if (!strings || --strings->references)
        return;
    kp_buffer_free(&strings->text);
    KP_VEC_FREE(&strings->starts);
    kp_index_free(&strings->index);
    free(strings);
}

size_t kp_strings_bytes(const struct kp_strings *strings)
{
    return sizeof(*strings) + strings->text.capacity + strings->starts.capacity * sizeof(size_t) +
           kp_index_bytes(&strings->index);
}

uint32_t kp_strings_count(const struct kp_strings *strings)
{
    return (uint32_t)(strings->starts.count - 1);
}

struct kp_string kp_strings_get(const struct kp_strings *strings, uint32_t id)
{
    const size_t *start = &strings->starts.items[id];
    return (struct kp_string){strings->text.bytes + start[0], start[1] - start[0] - 1};
}

int kp_string_compare(struct kp_string a, struct kp_string b)
{
    int order = memcmp(a.bytes, b.bytes, KP_MIN(a.size, b.size));
    return order ? order : KP_COMPARE(a.size, b.size);
}

struct lookup {
    const struct kp_strings *strings;
    struct kp_string string;
};

static bool matches(const void *wanted, uint32_t id)
{
    const struct lookup *lookup = wanted;
    return kp_string_compare(kp_strings_get(lookup->strings, id), lookup->string) == 0;
}

uint32_t kp_strings_intern(struct kp_strings *strings, const char *bytes, size_t size)
{
    if (size == 0)
        return 0;
    struct lookup lookup = {strings, {bytes, size}};
    uint32_t fresh = kp_strings_count(strings);
    uint32_t id =
        kp_index_intern(&strings->index, kp_hash_bytes(bytes, size), fresh, matches, &lookup);
    if (id == fresh)
        add(strings, bytes, size);
    return id;
}

uint32_t kp_strings_intern_text(struct kp_strings *strings, const char *text)
{
    return kp_strings_intern(strings, text, strlen(text));
}

bool kp_strings_find(const struct kp_strings *strings, struct kp_string string, uint32_t *id)
{
    *id = kp_index_find(&strings->index, kp_hash_bytes(string.bytes, string.size), matches,
                        &(struct lookup){strings, string});
    return *id || string.size == 0;
}
