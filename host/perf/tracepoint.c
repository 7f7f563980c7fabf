#include "perf/tracepoint.h"

// A record is smaller than this.
#define MAX_RAW_BYTES 65536

static const char NAME_LETTERS[] =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

// Whether `word` stands in `list`, where each is between commas.
static bool is_listed(const char *word, const char *list)
{
    KP_AUTO_FREE char *entry = kp_format(",%s,", word);
    return strstr(list, entry);
}

static bool is_address(const struct kp_tracepoint_field *field)
{
    size_t length = strlen(field->name);
    return field->size == sizeof(uint64_t) &&
           (strchr(field->declared, '*') ||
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

static size_t trimmed(const char *text, size_t length)
{
    while (length && text[length - 1] == ' ')
        length--;
    return length;
}

// Splits "char comm[16]" into the name "comm" and the type "char[16]".
static bool split_declaration(struct kp_tracepoint_field *field, const char *text)
{
    size_t end = trimmed(text, strlen(text));
    if (end && text[end - 1] == ']')
        end = strcspn(text, "[");
    const char *bounds = text + end;
    size_t start = end = trimmed(text, end);
    while (start && strchr(NAME_LETTERS, text[start - 1]))
        start--;
    if (start == 0 || start == end)
        return false;
    field->name = kp_format("%.*s", (int)(end - start), text + start);
    field->declared = kp_format("%.*s%s", (int)trimmed(text, start), text, bounds);
    return true;
}

// Takes `label`, a number and a semicolon from the front of `*text`.
static bool take_number(const char **text, const char *label, uint32_t *number)
{
    const char *at = *text + strspn(*text, " \t");
    if (strncmp(at, label, strlen(label)) != 0)
        return false;
    at += strlen(label);
    char *end;
    unsigned long value = strtoul(at, &end, 10);
    if (end == at || *end != ';' || value > MAX_RAW_BYTES)
        return false;
    *number = (uint32_t)value;
    *text = end + 1;
    return true;
}

static void choose_type(struct kp_tracepoint_field *field)
{
    const char *type = field->declared, *bounds = strchr(type, '[');
    unsigned long items = bounds ? strtoul(bounds + 1, NULL, 0) : 1;
    field->is_relative = strncmp(type, "__rel_loc", strlen("__rel_loc")) == 0;
    field->is_dynamic =
        field->is_relative || strncmp(type, "__data_loc", strlen("__data_loc")) == 0;
    field->is_text = strstr(type, "char") && !strstr(type, "unsigned char");
    field->item_size = items ? (uint32_t)(field->size / items) : strstr(type, "char") != NULL;

    bool is_word = field->size == 1 || field->size == 2 || field->size == 4 || field->size == 8;
    if (field->is_dynamic || bounds || !is_word) {
        field->type = KP_TYPE_TEXT;
    } else if (is_address(field)) {
        field->type = KP_TYPE_ADDRESS;
    } else {
        if (field->size == sizeof(uint64_t))
            narrow_to_declared(field, type);
        field->type = field->size < 8 || field->is_signed ? KP_TYPE_INT64 : KP_TYPE_UINT64;
    }
}

// Reads a line such as "field:int fd; offset:16; size:8; signed:0;", and changes it.
static bool add_field(kp_tracepoint_fields *fields, char *line)
{
    strsep(&line, ":");
    const char *declaration = strsep(&line, ";"), *rest = line;
    struct kp_tracepoint_field field = {0};
    uint32_t is_signed = 0; // the oldest kernels do not say
    if (!rest || !take_number(&rest, "offset:", &field.offset) ||
        !take_number(&rest, "size:", &field.size) ||
        (*rest && !take_number(&rest, "signed:", &is_signed)) ||
        !split_declaration(&field, declaration + strspn(declaration, " ")))
        return false;
    field.is_signed = is_signed;
    choose_type(&field);
    KP_VEC_PUSH(fields, field);
    return true;
}

// The text may come from a damaged file, on which libtraceevent's parser crashes.
bool kp_tracepoint_parse(kp_tracepoint_fields *fields, const char *format, struct kp_error *err)
{
    // An empty line ends the fields that all tracepoints have, and another the rest.
    const char *common = strstr(format, "\nformat:\n");
    const char *gap = common ? strstr(common, "\n\n") : NULL;
    KP_AUTO_FREE char *own = kp_strdup(gap ? gap + 2 : "");
    bool parsed = gap;
    for (char *rest = own, *line; parsed && (line = strsep(&rest, "\n")) && *line;) {
        if (strncmp(line, "print fmt:", strlen("print fmt:")) == 0)
            break;
        parsed = add_field(fields, line);
    }
    if (parsed)
        return true;
    kp_tracepoint_free(fields);
    return kp_fail(err, KP_ERROR_FORMAT, "cannot understand the tracepoint's format file");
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
