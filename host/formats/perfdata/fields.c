#include "formats/perfdata/fields.h"

#include "formats/perfdata/tracing.h"

#define COMMON_BYTES 8
#define COMM_BYTES 16
#define MAX_RAW_BYTES 15000
#define PAGE_BYTES 4096

static const char COMMON_FIELDS[] =
    "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
    "\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n"
    "\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n"
    "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n";

// The layout of ftrace's own buffers, without which perf reads no formats.
static const char PAGE_FIELDS[] = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
                                  "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
                                  "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
                                  "\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n";

void kp_formats_free(kp_written_formats *formats)
{
    KP_VEC_EACH (format, formats) {
        free(format->system);
        free(format->text);
    }
    KP_VEC_FREE(formats);
}

bool kp_fields_can_hold(const struct kp_field *field)
{
    static const char LETTERS[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    enum kp_type type = field->column->type;
    return type >= KP_TYPE_INT32 && type <= KP_TYPE_TEXT && type != KP_TYPE_DOUBLE &&
           field->name[0] > '9' && field->name[strspn(field->name, LETTERS)] == '\0';
}

// perf's own printers of the scheduler's events expect these in place.
static bool is_comm(const struct kp_field *field)
{
    return field->column->type == KP_TYPE_TEXT &&
           (strcmp(field->name, "prev_comm") == 0 || strcmp(field->name, "next_comm") == 0 ||
            strcmp(field->name, "event_comm") == 0);
}

// Each takes whole words, though a string's place and size fill only half of one.
static size_t room_of(const struct kp_field *field)
{
    return is_comm(field) ? COMM_BYTES : sizeof(uint64_t);
}

// Rows put "event_" before a field that is named like one of their own columns.
static const char *name_of(const struct kp_field *field)
{
    static const char *const TAKEN[] = {"event_pid", "event_tid", "event_comm", "event_cpu",
                                        "event_ip"};
    for (size_t i = 0; i < KP_COUNT(TAKEN); i++) {
        if (strcmp(field->name, TAKEN[i]) == 0)
            return field->name + strlen("event_");
    }
    return field->name;
}

static char *describe(const char *name, const kp_field_list *fields)
{
    static const char *const KINDS[][2] = {
        [KP_TYPE_INT32] = {"s64", "%lld"},
        [KP_TYPE_INT64] = {"s64", "%lld"},
        [KP_TYPE_UINT64] = {"u64", "%llu"},
        [KP_TYPE_ADDRESS] = {"void *", "0x%llx"},
        [KP_TYPE_TEXT] = {"__data_loc char[]", "%s"},
    };
    struct kp_buffer text = {0};
    KP_AUTO_BUFFER struct kp_buffer pattern = {0};
    KP_AUTO_BUFFER struct kp_buffer arguments = {0};
    kp_buffer_printf(&text, "name: %s\nformat:\n%s", name, COMMON_FIELDS);
    kp_buffer_append_text(&pattern, "");
    kp_buffer_append_text(&arguments, "");
    size_t offset = COMMON_BYTES;
    KP_VEC_EACH (at, fields) {
        enum kp_type type = (*at)->column->type;
        const char *field = name_of(*at);
        bool is_apart = type == KP_TYPE_TEXT && !is_comm(*at);
        kp_buffer_printf(&text, "\tfield:%s %s%s;\toffset:%zu;\tsize:%zu;\tsigned:%d;\n",
                         is_comm(*at) ? "char" : KINDS[type][0], field, is_comm(*at) ? "[16]" : "",
                         offset, is_apart ? sizeof(uint32_t) : room_of(*at), type <= KP_TYPE_INT64);
        kp_buffer_printf(&pattern, "%s%s=%s", pattern.size ? " " : "", field, KINDS[type][1]);
        kp_buffer_printf(&arguments, is_apart ? ", __get_str(%s)" : ", REC->%s", field);
        offset += room_of(*at);
    }
    kp_buffer_printf(&text, "\nprint fmt: \"%s\"%s\n", pattern.bytes, arguments.bytes);
    return text.bytes;
}

static void append_text(struct kp_buffer *buffer, const char *text)
{
    kp_buffer_append(buffer, text, strlen(text) + 1);
}

static void store(const kp_written_formats *formats, struct kp_writer *writer)
{
    KP_AUTO_BUFFER struct kp_buffer data = {0};
    append_text(&data, KP_TRACING_MAGIC "0.5");
    KP_APPEND(&data, uint8_t[2], 0, sizeof(uint64_t));
    KP_APPEND(&data, uint32_t, PAGE_BYTES);
    append_text(&data, "header_page");
    KP_APPEND(&data, uint64_t, strlen(PAGE_FIELDS));
    kp_buffer_append_text(&data, PAGE_FIELDS);
    append_text(&data, "header_event");
    KP_APPEND(&data, uint64_t, 0);
    // None of ftrace's own; then each in a system to itself.
    KP_APPEND(&data, uint32_t[2], 0, (uint32_t)formats->count);
    for (size_t i = 0; i < formats->count; i++) {
        const char *text = formats->items[i].text;
        int first_line = (int)strcspn(text, "\n");
        KP_AUTO_FREE char *whole =
            kp_format("%.*s\nID: %zu%s", first_line, text, i + 1, text + first_line);
        append_text(&data, formats->items[i].system);
        KP_APPEND(&data, uint32_t, 1);
        KP_APPEND(&data, uint64_t, strlen(whole));
        kp_buffer_append_text(&data, whole);
    }
    // No kernel symbols, and no formats of printk.
    KP_APPEND(&data, uint32_t[2], 0, 0);
    kp_writer_feature(writer, KP_FEATURE_TRACING_DATA, (struct kp_bytes){data.bytes, data.size});
}

uint64_t kp_formats_add(kp_written_formats *formats, struct kp_writer *writer, const char *event,
                        const kp_field_list *fields)
{
    int length = (int)strcspn(event, ":");
    KP_AUTO_FREE char *system = kp_format("%.*s", length, event);
    KP_AUTO_FREE char *text = describe(event + length + 1, fields);
    for (size_t i = 0; i < formats->count; i++) {
        if (strcmp(formats->items[i].system, system) == 0 &&
            strcmp(formats->items[i].text, text) == 0)
            return i + 1;
    }
    KP_VEC_PUSH(formats, (struct kp_written_format){kp_strdup(system), kp_strdup(text)});
    store(formats, writer);
    return formats->count;
}

void kp_fields_append(struct kp_buffer *body, uint64_t id, int32_t tid, const kp_field_list *fields,
                      size_t row)
{
    size_t start = body->size + sizeof(uint32_t), fixed = COMMON_BYTES;
    KP_VEC_EACH (field, fields)
        fixed += room_of(*field);
    KP_APPEND(body, uint32_t[3], 0, (uint16_t)id, (uint32_t)tid);
    KP_AUTO_BUFFER struct kp_buffer texts = {0};
    KP_VEC_EACH (field, fields) {
        const struct kp_column *column = (*field)->column;
        uint64_t words[2] = {0};
        if (column->type != KP_TYPE_TEXT) {
            words[0] = column->type == KP_TYPE_INT32 ? (uint64_t)column->int32s[row]
                                                     : column->uint64s[row];
        } else if (is_comm(*field)) {
            strncpy((char *)words, kp_column_text(column, row).bytes, COMM_BYTES - 1);
        } else {
            size_t offset = fixed + texts.size;
            size_t size = KP_MIN(kp_column_text(column, row).size,
                                 MAX_RAW_BYTES - KP_MIN(offset, MAX_RAW_BYTES));
            words[0] = (size + 1) << 16 | offset;
            kp_buffer_append(&texts, kp_column_text(column, row).bytes, size);
            append_text(&texts, "");
        }
        kp_buffer_append(body, words, room_of(*field));
    }
    // With the length before it, it must fill whole words.
    kp_append_padded(body, texts.bytes, texts.size, sizeof(uint64_t));
    KP_APPEND(body, uint32_t, 0);
    memcpy(body->bytes + start - sizeof(uint32_t), &(uint32_t){(uint32_t)(body->size - start)},
           sizeof(uint32_t));
}
