#include "record/tracepoint.h"

#include <event-parse.h>

// Whether `word` stands in `list`, where each is between commas.
static bool is_listed(const char *word, const char *list)
{
    KP_AUTO_FREE char *entry = kp_format(",%s,", word);
    return strstr(list, entry);
}

static bool is_address(const struct tep_format_field *field)
{
    size_t length = strlen(field->name);
    return field->size == sizeof(uint64_t) &&
           ((field->flags & TEP_FIELD_IS_POINTER) ||
            (length >= 4 && strcmp(field->name + length - 4, "addr") == 0) ||
            is_listed(field->name, ",address,ip,call_site,caller,ptr,brk,"));
}

// A system call's arguments are all stored as unsigned words, in which an `int` of -100 would
// read as 4294967196. The declared type says what was meant.
static void narrow_to_declared(struct kp_tracepoint_field *field, const char *type)
{
    if (strncmp(type, "const ", 6) == 0)
        type += 6;
    if (is_listed(type, ",int,__s32,pid_t,clockid_t,timer_t,key_t,key_serial_t,mqd_t,rwf_t,")) {
        field->size = 4;
        field->is_signed = true;
    } else if (is_listed(type, ",unsigned int,unsigned,u32,__u32,uid_t,gid_t,")) {
        field->size = 4;
    } else if (is_listed(type, ",umode_t,")) {
        field->size = 2;
    } else if (is_listed(type, ",long,off_t,loff_t,")) {
        field->is_signed = true;
    }
}

static struct kp_tracepoint_field describe(const struct tep_format_field *from)
{
    struct kp_tracepoint_field field = {
        .name = kp_strdup(from->name),
        .declared = kp_strdup(from->type),
        .item_size = from->elementsize,
        .offset = (uint32_t)from->offset,
        .size = (uint32_t)from->size,
        .is_signed = from->flags & TEP_FIELD_IS_SIGNED,
        .is_dynamic = from->flags & TEP_FIELD_IS_DYNAMIC,
        .is_relative = from->flags & TEP_FIELD_IS_RELATIVE,
        .is_text = strstr(from->type, "char") && !strstr(from->type, "unsigned char"),
    };
    bool is_word = field.size == 1 || field.size == 2 || field.size == 4 || field.size == 8;
    if (field.is_dynamic || (from->flags & TEP_FIELD_IS_ARRAY) || !is_word) {
        field.type = KP_TYPE_TEXT;
    } else if (is_address(from)) {
        field.type = KP_TYPE_ADDRESS;
    } else {
        if (field.size == sizeof(uint64_t))
            narrow_to_declared(&field, from->type);
        field.type = field.size < 8 || field.is_signed ? KP_TYPE_INT64 : KP_TYPE_UINT64;
    }
    return field;
}

bool kp_tracepoint_parse(kp_tracepoint_fields *fields, const char *format, struct kp_error *err)
{
    // How the kernel would print the event is not needed, and is often beyond the library.
    const char *printing = strstr(format, "\nprint fmt:");
    int length = (int)(printing ? (size_t)(printing - format) : strlen(format));
    KP_AUTO_FREE char *text = kp_format("%.*s\nprint fmt: \"\"\n", length, format);

    tep_set_loglevel(TEP_LOG_NONE);
    struct tep_handle *library = tep_alloc();
    struct tep_event *event = NULL;
    if (!library)
        kp_out_of_memory();
    bool parsed = tep_parse_format(library, &event, text, strlen(text), "") == 0;
    for (struct tep_format_field *at = parsed ? event->format.fields : NULL; at; at = at->next)
        KP_VEC_PUSH(fields, describe(at));
    tep_free(library);
    return parsed ||
           kp_fail(err, KP_ERROR_FORMAT, "cannot understand the tracepoint's format file");
}

void kp_tracepoint_free(kp_tracepoint_fields *fields)
{
    KP_VEC_EACH (field, fields) {
        free(field->name);
        free(field->declared);
    }
    KP_VEC_FREE(fields);
}

static void push_hex(struct kp_column *column, const uint8_t *bytes, size_t size)
{
    char text[512];
    size = KP_MIN(size, sizeof(text) / 2);
    for (size_t i = 0; i < size * 2; i++)
        text[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    kp_column_push_text(column, text, size * 2);
}

void kp_tracepoint_push(const struct kp_tracepoint_field *field, struct kp_bytes raw,
                        struct kp_column *column)
{
    const uint8_t *bytes = raw.data;
    size_t offset = field->offset;
    size_t size = field->size;
    if (field->is_dynamic && offset + sizeof(uint32_t) <= raw.size) {
        uint32_t location;
        memcpy(&location, bytes + offset, sizeof(location));
        offset = (location & 0xffff) + (field->is_relative ? offset + size : 0);
        size = location >> 16;
    } else if (size == 0 && offset <= raw.size) {
        size = raw.size - offset; // a flexible array
    }

    if (!bytes || offset + size > raw.size) {
        kp_column_push_missing(column);
    } else if (field->type != KP_TYPE_TEXT) {
        uint64_t value = 0;
        memcpy(&value, bytes + offset, size);
        uint64_t sign = field->is_signed ? UINT64_C(1) << (size * 8 - 1) : 0;
        kp_column_push_uint64(column, (value ^ sign) - sign);
    } else if (field->is_text) {
        const char *text = (const char *)bytes + offset;
        kp_column_push_text(column, text, strnlen(text, size));
    } else {
        push_hex(column, bytes + offset, size);
    }
}
