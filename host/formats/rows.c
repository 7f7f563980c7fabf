// CSV and JSON, which differ in their punctuation and in how they quote. Each distinct string and
// frame is escaped once; then all threads join those, and the digits of numbers, into rows.
#include "base/text.h"
#include "formats/formats.h"
#include "formats/numbers.h"
#include "formats/pieces.h"
#include "formats/stack_encoder.h"
#include "table/order.h"

#include <math.h>
#include <utf8proc.h>

enum {
    USUAL_NUMBER_BYTES = 8,
};

struct dialect {
    const char *nothing;
    bool is_json;
    kp_escaper *escape;
    void (*enclose)(struct kp_buffer *out, struct kp_string escaped); // as a whole cell
};

struct extent {
    size_t start;
    size_t size;
};

// How the cells of one column are written.
struct cells {
    const struct kp_column *column;
    struct kp_buffer prefix;
    struct kp_buffer texts;
    struct extent *by_string; // in `texts`
    struct kp_stack_encoder frames;
};

struct rows {
    const struct dialect *dialect;
    size_t width;
    struct cells *cells;
};

// An apostrophe keeps a spreadsheet from running such a cell as a formula.
static bool starts_formula(struct kp_string text)
{
    size_t first = 0;
    while (first < text.size && text.bytes[first] == ' ')
        first++;
    return first < text.size && text.bytes[first] && strchr("=+-@", text.bytes[first]);
}

// Some spreadsheets split at semicolons. Quotes also tell an empty text from a missing one.
static bool needs_csv_quotes(struct kp_string text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.bytes[i] == '"' || text.bytes[i] == ',' || text.bytes[i] == ';' ||
            text.bytes[i] == ' ')
            return true;
    }
    return text.size == 0;
}

// `text` is printable, with its quotes doubled.
static void append_csv_cell(struct kp_buffer *out, struct kp_string text)
{
    bool is_quoted = needs_csv_quotes(text);
    char *at = kp_buffer_room(out, text.size + 3);
    *at = '"';
    at += is_quoted;
    *at = '\'';
    at = mempcpy(at + starts_formula(text), text.bytes, text.size);
    *at = '"';
    kp_buffer_end_at(out, at + is_quoted);
}

static void append_csv_escaped(struct kp_buffer *out, struct kp_string text)
{
    for (const char *quote; (quote = memchr(text.bytes, '"', text.size));) {
        size_t size = (size_t)(quote + 1 - text.bytes);
        kp_text_printable(out, text.bytes, size);
        kp_buffer_append_text(out, "\"");
        text = (struct kp_string){quote + 1, text.size - size};
    }
    kp_text_printable(out, text.bytes, text.size);
}

static bool needs_json_escape(utf8proc_int32_t code_point)
{
    // `<` could end a script element, and the rest could steer a terminal or an editor.
    return code_point < ' ' || code_point == '<' || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

static void append_json_escaped(struct kp_buffer *out, struct kp_string text)
{
    size_t copied = 0;
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t code_point;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text.bytes + at,
                                                   (utf8proc_ssize_t)(text.size - at), &code_point);
        bool is_special = length > 0 && (code_point == '"' || code_point == '\\');
        if (length > 0 && !is_special && !needs_json_escape(code_point)) {
            at += (size_t)length;
            continue;
        }
        kp_buffer_append(out, text.bytes + copied, at - copied);
        if (length <= 0)
            kp_buffer_printf(out, "\\\\x%02x", (unsigned char)text.bytes[at]);
        else if (is_special)
            kp_buffer_printf(out, "\\%c", code_point);
        else
            kp_buffer_printf(out, "\\u%04x", (unsigned)code_point);
        copied = at += (size_t)KP_MAX(length, 1);
    }
    kp_buffer_append(out, text.bytes + copied, text.size - copied);
}

static void append_json_cell(struct kp_buffer *out, struct kp_string text)
{
    char *at = kp_buffer_room(out, text.size + 2);
    *at = '"';
    at = mempcpy(at + 1, text.bytes, text.size);
    *at = '"';
    kp_buffer_end_at(out, at + 1);
}

static void append_text(struct kp_buffer *out, struct kp_string text, const struct dialect *dialect)
{
    KP_AUTO_BUFFER struct kp_buffer escaped = {0};
    dialect->escape(&escaped, text);
    dialect->enclose(out, (struct kp_string){escaped.bytes, escaped.size});
}

// Gives the mean size of a cell.
static size_t escape_strings(struct cells *cells, const struct dialect *dialect)
{
    const struct kp_column *column = cells->column;
    size_t size_in_all = 0;
    cells->by_string = kp_alloc(kp_strings_count(column->strings), sizeof(*cells->by_string));
    for (size_t row = 0; row < column->count; row++) {
        struct extent *cell = &cells->by_string[column->ids[row]];
        if (cell->size == 0) {
            cell->start = cells->texts.size;
            append_text(&cells->texts, kp_column_text(column, row), dialect);
            cell->size = cells->texts.size - cell->start;
        }
        size_in_all += cell->size;
    }
    return size_in_all / KP_MAX(column->count, 1);
}

static void append_cell(struct kp_buffer *out, const struct cells *cells, size_t row,
                        const struct dialect *dialect, struct kp_stack_cursor *cursor)
{
    const struct kp_column *column = cells->column;
    kp_buffer_put(out, cells->prefix.bytes, cells->prefix.size);
    if (kp_column_is_void(column, row)) {
        kp_buffer_append_text(out, dialect->nothing);
        return;
    }
    switch (column->type) {
    case KP_TYPE_BOOL:
        kp_buffer_append_text(out, column->bools[row] ? "true" : "false");
        break;
    case KP_TYPE_INT32:
        kp_format_signed(out, column->int32s[row]);
        break;
    case KP_TYPE_INT64:
        kp_format_signed(out, column->int64s[row]);
        break;
    case KP_TYPE_UINT64:
        kp_format_unsigned(out, column->uint64s[row]);
        break;
    case KP_TYPE_DOUBLE:
        if (isfinite(column->doubles[row]) || !dialect->is_json)
            kp_format_double(out, column->doubles[row]);
        else
            kp_buffer_append_text(out, dialect->nothing);
        break;
    case KP_TYPE_ADDRESS:
        kp_format_address(out, column->uint64s[row], dialect->is_json);
        break;
    case KP_TYPE_TEXT: {
        struct extent cell = cells->by_string[column->ids[row]];
        kp_buffer_put(out, cells->texts.bytes + cell.start, cell.size);
        break;
    }
    case KP_TYPE_STACK:
        dialect->enclose(out, kp_stack_cursor_fold(cursor, &cells->frames, column->ids[row]));
    }
}

static void format_rows(void *context, struct kp_piece piece)
{
    const struct rows *rows = context;
    bool is_json = rows->dialect->is_json;
    KP_AUTO_FREE struct kp_stack_cursor *cursors = kp_alloc(rows->width + 1, sizeof(*cursors));
    for (size_t row = piece.first; row < piece.end; row++) {
        if (is_json)
            kp_buffer_append_text(piece.out, row ? ",\n{" : "\n{");
        for (size_t i = 0; i < rows->width; i++)
            append_cell(piece.out, &rows->cells[i], row, rows->dialect, &cursors[i]);
        kp_buffer_put(piece.out, is_json ? "}" : "\n", 1);
    }
    for (size_t i = 0; i < rows->width; i++)
        kp_stack_cursor_free(&cursors[i]);
}

static void append_name(struct kp_buffer *out, const struct kp_field *field,
                        const struct dialect *dialect)
{
    append_text(out, (struct kp_string){field->name, strlen(field->name)}, dialect);
}

static void write_rows(struct kp_output *output, const struct kp_table *table,
                       const struct dialect *dialect)
{
    size_t width = table->fields.count, row_bytes = 0;
    KP_AUTO_FREE struct cells *all = kp_alloc(width + 1, sizeof(*all));
    for (size_t i = 0; i < width; i++) {
        struct cells *cells = &all[i];
        cells->column = table->fields.items[i].column;
        kp_buffer_append_text(&cells->prefix, i ? "," : "");
        if (dialect->is_json) {
            append_name(&cells->prefix, &table->fields.items[i], dialect);
            kp_buffer_append_text(&cells->prefix, ":");
        }
        if (cells->column->type == KP_TYPE_STACK)
            kp_stack_encoder_init_folded(&cells->frames, cells->column, dialect->escape);
        row_bytes += cells->prefix.size;
        row_bytes += cells->column->type == KP_TYPE_TEXT ? escape_strings(cells, dialect)
                     : cells->column->type == KP_TYPE_STACK
                         ? kp_stack_encoder_mean_size(&cells->frames)
                         : USUAL_NUMBER_BYTES;
    }
    kp_pieces_write(output, table->rows, kp_piece_items(row_bytes), format_rows,
                    &(struct rows){dialect, width, all});
    for (size_t i = 0; i < width; i++) {
        kp_buffer_free(&all[i].prefix);
        kp_buffer_free(&all[i].texts);
        free(all[i].by_string);
        kp_stack_encoder_free(&all[i].frames);
    }
}

void kp_export_csv(struct kp_output *output, const struct kp_table *table)
{
    // Readers skip an empty line, which a lone missing value would be.
    const struct dialect csv = {table->fields.count == 1 ? "\"\"" : "", false, append_csv_escaped,
                                append_csv_cell};
    for (size_t i = 0; i < table->fields.count; i++) {
        append_name(&output->pending, &table->fields.items[i], &csv);
        kp_buffer_append_text(&output->pending, i + 1 < table->fields.count ? "," : "\n");
    }
    write_rows(output, table, &csv);
}

void kp_export_json(struct kp_output *output, const struct kp_table *table)
{
    kp_buffer_append_text(&output->pending, "[");
    write_rows(output, table,
               &(struct dialect){"null", true, append_json_escaped, append_json_cell});
    kp_buffer_append_text(&output->pending, "\n]\n");
}
