// CSV and JSON, which differ in their punctuation and in how they quote.
#include "base/map.h"
#include "base/text.h"
#include "formats/formats.h"
#include "table/order.h"

#include <math.h>
#include <stdio.h>
#include <utf8proc.h>

struct dialect {
    const char *nothing;
    const char *address_quote;
    bool has_infinity;
    void (*append_text)(struct kp_buffer *out, struct kp_string text);
};

// What one column's cells begin with, and those of its strings and stacks as already written once.
struct cells {
    const struct kp_column *column;
    struct kp_buffer prefix;
    struct kp_map written; // from an id to one in `texts`
    struct kp_strings *texts;
};

static void append_digits(struct kp_buffer *out, uint64_t value, unsigned base)
{
    char digits[20], *end = digits + sizeof(digits), *at = end;
    do {
        *--at = "0123456789abcdef"[value % base];
        value /= base;
    } while (value);
    kp_buffer_append(out, at, (size_t)(end - at));
}

static void append_signed(struct kp_buffer *out, int64_t value)
{
    if (value < 0)
        kp_buffer_append_text(out, "-");
    append_digits(out, value < 0 ? -(uint64_t)value : (uint64_t)value, 10);
}

void kp_format_double(struct kp_buffer *out, double value)
{
    if (value == floor(value) && fabs(value) < 0x1p63) {
        append_signed(out, (int64_t)value);
        return;
    }
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof(text), "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    kp_buffer_append_text(out, text);
}

static void append_csv_text(struct kp_buffer *out, struct kp_string text)
{
    KP_AUTO_BUFFER struct kp_buffer shown = {0};
    // An apostrophe keeps a spreadsheet from running the cell as a formula.
    char first = text.bytes[strspn(text.bytes, " ")];
    if (first && strchr("=+-@", first))
        kp_buffer_append_text(&shown, "'");
    kp_text_printable(&shown, text.bytes, text.size);
    // Some spreadsheets split at semicolons. Quotes also tell an empty text from a missing one.
    bool quoted = shown.size == 0 || strpbrk(shown.bytes, "\",; ");
    kp_buffer_append_text(out, quoted ? "\"" : "");
    for (size_t i = 0; i < shown.size; i++)
        kp_buffer_append(out, shown.bytes[i] == '"' ? "\"\"" : &shown.bytes[i],
                         shown.bytes[i] == '"' ? 2 : 1);
    kp_buffer_append_text(out, quoted ? "\"" : "");
}

static bool needs_json_escape(utf8proc_int32_t code_point)
{
    // `<` could end a script element, and the rest could steer a terminal or an editor.
    return code_point < ' ' || code_point == '<' || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

static void append_json_text(struct kp_buffer *out, struct kp_string text)
{
    kp_buffer_append_text(out, "\"");
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t code_point;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text.bytes + at,
                                                   (utf8proc_ssize_t)(text.size - at), &code_point);
        if (length <= 0)
            kp_buffer_printf(out, "\\\\x%02x", (unsigned char)text.bytes[at]);
        else if (code_point == '"' || code_point == '\\')
            kp_buffer_printf(out, "\\%c", code_point);
        else if (needs_json_escape(code_point))
            kp_buffer_printf(out, "\\u%04x", (unsigned)code_point);
        else
            kp_buffer_append(out, text.bytes + at, (size_t)length);
        at += (size_t)KP_MAX(length, 1);
    }
    kp_buffer_append_text(out, "\"");
}

static void append_interned(struct kp_buffer *out, struct cells *cells, size_t row,
                            const struct dialect *dialect)
{
    const struct kp_column *column = cells->column;
    struct kp_map_entry *entry = kp_map_put(&cells->written, column->ids[row]);
    if (entry->number) {
        struct kp_string cell = kp_strings_get(cells->texts, (uint32_t)entry->number);
        kp_buffer_append(out, cell.bytes, cell.size);
        return;
    }
    size_t start = out->size;
    if (column->strings) {
        dialect->append_text(out, kp_column_text(column, row));
    } else {
        KP_AUTO_BUFFER struct kp_buffer folded = {0};
        kp_fold_stack(&folded, column->dictionary, column->ids[row]);
        dialect->append_text(out, (struct kp_string){folded.size ? folded.bytes : "", folded.size});
    }
    entry->number = kp_strings_intern(cells->texts, out->bytes + start, out->size - start);
}

static void append_cell(struct kp_buffer *out, struct cells *cells, size_t row,
                        const struct dialect *dialect)
{
    const struct kp_column *column = cells->column;
    kp_buffer_append(out, cells->prefix.bytes, cells->prefix.size);
    if (kp_column_is_void(column, row)) {
        kp_buffer_append_text(out, dialect->nothing);
        return;
    }
    switch (column->type) {
    case KP_TYPE_BOOL:
        kp_buffer_append_text(out, column->bools[row] ? "true" : "false");
        break;
    case KP_TYPE_INT32:
        append_signed(out, column->int32s[row]);
        break;
    case KP_TYPE_INT64:
        append_signed(out, column->int64s[row]);
        break;
    case KP_TYPE_UINT64:
        append_digits(out, column->uint64s[row], 10);
        break;
    case KP_TYPE_DOUBLE:
        if (isfinite(column->doubles[row]) || dialect->has_infinity)
            kp_format_double(out, column->doubles[row]);
        else
            kp_buffer_append_text(out, dialect->nothing);
        break;
    case KP_TYPE_ADDRESS:
        kp_buffer_append_text(out, dialect->address_quote);
        kp_buffer_append_text(out, "0x");
        append_digits(out, column->uint64s[row], 16);
        kp_buffer_append_text(out, dialect->address_quote);
        break;
    default:
        append_interned(out, cells, row, dialect);
    }
}

static struct kp_string name_of(const struct kp_table *table, size_t field)
{
    const char *name = table->fields.items[field].name;
    return (struct kp_string){name, strlen(name)};
}

static struct cells *new_cells(const struct kp_table *table)
{
    struct cells *cells = kp_alloc(table->fields.count + 1, sizeof(*cells));
    for (size_t i = 0; i < table->fields.count; i++) {
        cells[i].column = table->fields.items[i].column;
        cells[i].texts = kp_strings_new();
        kp_buffer_append_text(&cells[i].prefix, i ? "," : "");
    }
    return cells;
}

static void free_cells(struct cells *cells)
{
    for (struct cells *each = cells; each->column; each++) {
        kp_buffer_free(&each->prefix);
        kp_map_free(&each->written);
        kp_strings_release(each->texts);
    }
    free(cells);
}

void kp_export_csv(struct kp_output *output, const struct kp_table *table)
{
    // Readers skip an empty line, which a lone missing value would be.
    const struct dialect csv = {table->fields.count == 1 ? "\"\"" : "", "", true, append_csv_text};
    struct kp_buffer *out = &output->pending;
    struct cells *cells = new_cells(table);
    for (size_t i = 0; i < table->fields.count; i++) {
        append_csv_text(out, name_of(table, i));
        kp_buffer_append_text(out, i + 1 < table->fields.count ? "," : "\n");
    }
    for (size_t row = 0; row < table->rows && kp_output_drain(output); row++) {
        for (size_t i = 0; i < table->fields.count; i++)
            append_cell(out, &cells[i], row, &csv);
        kp_buffer_append_text(out, "\n");
    }
    free_cells(cells);
}

void kp_export_json(struct kp_output *output, const struct kp_table *table)
{
    const struct dialect json = {"null", "\"", false, append_json_text};
    struct kp_buffer *out = &output->pending;
    struct cells *cells = new_cells(table);
    for (size_t i = 0; i < table->fields.count; i++) {
        append_json_text(&cells[i].prefix, name_of(table, i));
        kp_buffer_append_text(&cells[i].prefix, ":");
    }
    kp_buffer_append_text(out, "[");
    for (size_t row = 0; row < table->rows && kp_output_drain(output); row++) {
        kp_buffer_append_text(out, row ? ",\n{" : "\n{");
        for (size_t i = 0; i < table->fields.count; i++)
            append_cell(out, &cells[i], row, &json);
        kp_buffer_append_text(out, "}");
    }
    kp_buffer_append_text(out, "\n]\n");
    free_cells(cells);
}
