#include "symbol/dwarf/lines.h"

#include "base/buffer.h"
#include "base/scan.h"
#include "symbol/source_file.h"

#include <dwarf.h>

struct header {
    const struct kp_image *image;
    size_t offset_size;
    uint8_t instruction_size;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
    struct kp_scan operand_counts;
};

static struct kp_scan section_from(const struct kp_image *image, const char *name, uint64_t offset)
{
    size_t size;
    const char *bytes = kp_image_section(image, name, &size);
    return (struct kp_scan){bytes + KP_MIN(offset, size), bytes + size, false};
}

// Sets `text` or `number`, whichever the form holds. An unknown form ends the scan.
static void take_value(struct kp_scan *scan, const struct header *header, uint64_t form,
                       const char **text, uint64_t *number)
{
    if (form == DW_FORM_string) {
        *text = kp_scan_string(scan);
    } else if (form == DW_FORM_line_strp || form == DW_FORM_strp) {
        const char *section = form == DW_FORM_strp ? ".debug_str" : ".debug_line_str";
        struct kp_scan strings =
            section_from(header->image, section, kp_scan_number(scan, header->offset_size));
        *text = strings.at;
    } else if (form == DW_FORM_udata) {
        *number = kp_scan_uleb(scan);
    } else if (form == DW_FORM_data1 || form == DW_FORM_data2) {
        *number = kp_scan_number(scan, form == DW_FORM_data1 ? 1 : 2);
    } else if (form == DW_FORM_data4 || form == DW_FORM_data8) {
        *number = kp_scan_number(scan, form == DW_FORM_data4 ? 4 : 8);
    } else if (form == DW_FORM_data16 || form == DW_FORM_block) {
        kp_scan_part(scan, form == DW_FORM_data16 ? 16 : kp_scan_uleb(scan));
    } else {
        kp_scan_fail(scan);
    }
}

// DWARF 5 describes the fields of directories and of files before it lists them.
static void read_entries(struct kp_lines *lines, struct kp_scan *scan, const struct header *header,
                         bool are_files)
{
    uint64_t contents[UINT8_MAX], forms[UINT8_MAX];
    size_t field_count = kp_scan_u8(scan);
    for (size_t i = 0; i < field_count; i++) {
        contents[i] = kp_scan_uleb(scan);
        forms[i] = kp_scan_uleb(scan);
    }
    for (uint64_t left = kp_scan_uleb(scan); left > 0 && field_count > 0 && scan->at < scan->end;
         left--) {
        struct kp_line_file entry = {.name = ""};
        for (size_t i = 0; i < field_count; i++) {
            if (contents[i] == DW_LNCT_MD5 && forms[i] == DW_FORM_data16) {
                static const uint8_t UNKNOWN[KP_MD5_BYTES];
                const uint8_t *md5 = kp_scan_items(scan, KP_MD5_BYTES, 1);
                entry.md5 = md5 && memcmp(md5, UNKNOWN, sizeof UNKNOWN) != 0 ? md5 : NULL;
                continue;
            }
            struct kp_line_file unwanted;
            take_value(
                scan, header, forms[i], contents[i] == DW_LNCT_path ? &entry.name : &unwanted.name,
                contents[i] == DW_LNCT_directory_index ? &entry.directory : &unwanted.directory);
        }
        if (are_files)
            KP_VEC_PUSH(&lines->files, entry);
        else
            KP_VEC_PUSH(&lines->directories, entry.name);
    }
}

// Before DWARF 5, directories and files count from 1.
static void read_old_entries(struct kp_lines *lines, struct kp_scan *scan)
{
    KP_VEC_PUSH(&lines->directories, lines->unit_directory);
    KP_VEC_PUSH(&lines->files, (struct kp_line_file){.name = ""});
    for (const char *name; *(name = kp_scan_string(scan));)
        KP_VEC_PUSH(&lines->directories, name);
    for (const char *name; *(name = kp_scan_string(scan));) {
        KP_VEC_PUSH(&lines->files,
                    (struct kp_line_file){.name = name, .directory = kp_scan_uleb(scan)});
        kp_scan_uleb(scan); // its time
        kp_scan_uleb(scan); // its size
    }
}

// Leaves `scan` with the program.
static bool read_header(struct kp_lines *lines, struct kp_scan *scan, struct header *header)
{
    uint64_t size = kp_scan_number(scan, 4);
    header->offset_size = size == UINT32_MAX ? 8 : 4;
    *scan = kp_scan_part(scan, size == UINT32_MAX ? kp_scan_number(scan, 8) : size);
    uint64_t version = kp_scan_number(scan, 2);
    kp_scan_part(scan, version >= 5 ? 2 : 0); // the sizes of an address and of a segment
    struct kp_scan fields = kp_scan_part(scan, kp_scan_number(scan, header->offset_size));
    header->instruction_size = kp_scan_u8(&fields);
    kp_scan_part(&fields, version >= 4 ? 2 : 1); // operations per instruction, default_is_stmt
    header->line_base = (int8_t)kp_scan_u8(&fields);
    header->line_range = kp_scan_u8(&fields);
    header->opcode_base = kp_scan_u8(&fields);
    if (version < 2 || version > 5 || header->line_range == 0 || header->opcode_base == 0)
        return false;
    header->operand_counts = kp_scan_part(&fields, header->opcode_base - 1U);
    if (version < 5) {
        read_old_entries(lines, &fields);
    } else {
        read_entries(lines, &fields, header, false);
        read_entries(lines, &fields, header, true);
    }
    return true;
}

static size_t sequence_begin(const struct kp_lines *lines, size_t number)
{
    return number ? lines->sequence_ends.items[number - 1] : 0;
}

// NULL at the start of a sequence.
static const struct kp_line_row *last_row(const struct kp_lines *lines)
{
    bool has_any = lines->rows.count > sequence_begin(lines, lines->sequence_ends.count);
    return has_any ? &lines->rows.items[lines->rows.count - 1] : NULL;
}

// Of several rows at one address, the last holds. One that only changes the column is left out.
static void add_row(struct kp_lines *lines, struct kp_line_row row)
{
    const struct kp_line_row *last = last_row(lines);
    if (last && last->start == row.start) {
        lines->rows.count--;
        last = last_row(lines);
    }
    if (!last || last->line != row.line || last->file != row.file)
        KP_VEC_PUSH(&lines->rows, row);
}

static void end_sequence(struct kp_lines *lines, uint64_t end, uint64_t code_start)
{
    size_t number = lines->sequence_ends.count, begin = sequence_begin(lines, number);
    if (begin == lines->rows.count || lines->rows.items[begin].start < code_start) {
        lines->rows.count = begin;
        return;
    }
    kp_spans_add(&lines->sequences, lines->rows.items[begin].start, end, (uint32_t)number);
    KP_VEC_PUSH(&lines->sequence_ends, (uint32_t)lines->rows.count);
}

static void run_program(struct kp_lines *lines, struct kp_scan program, const struct header *header,
                        uint64_t code_start)
{
    const struct kp_line_row first = {.file = !lines->keeps_discriminators, .line = 1};
    const uint64_t step = header->instruction_size;
    for (struct kp_line_row row = first; program.at < program.end;) {
        uint8_t opcode = kp_scan_u8(&program);
        if (opcode >= header->opcode_base) {
            unsigned special = opcode - header->opcode_base;
            row.start += step * (special / header->line_range);
            row.line += (uint32_t)header->line_base + special % header->line_range;
            add_row(lines, row);
            row.file = lines->keeps_discriminators ? 0 : row.file;
        } else if (opcode == 0) {
            struct kp_scan operands = kp_scan_part(&program, kp_scan_uleb(&program));
            uint8_t extended = kp_scan_u8(&operands);
            if (extended == DW_LNE_set_address)
                row.start = kp_scan_number(&operands, KP_MIN(kp_scan_left(&operands), 8));
            if (extended == DW_LNE_set_discriminator && lines->keeps_discriminators)
                row.discriminator = (uint32_t)kp_scan_uleb(&operands);
            if (extended == DW_LNE_end_sequence) {
                end_sequence(lines, row.start, code_start);
                row = first;
            }
        } else if (opcode == DW_LNS_copy) {
            add_row(lines, row);
            row.file = lines->keeps_discriminators ? 0 : row.file;
        } else if (opcode == DW_LNS_advance_pc) {
            row.start += step * kp_scan_uleb(&program);
        } else if (opcode == DW_LNS_advance_line) {
            row.line += (uint32_t)kp_scan_leb128(&program, true);
        } else if (opcode == DW_LNS_set_file && !lines->keeps_discriminators) {
            row.file = (uint32_t)kp_scan_uleb(&program);
        } else if (opcode == DW_LNS_const_add_pc) {
            row.start += step * ((255U - header->opcode_base) / header->line_range);
        } else if (opcode == DW_LNS_fixed_advance_pc) {
            row.start += kp_scan_number(&program, 2);
        } else {
            struct kp_scan counts = header->operand_counts;
            kp_scan_part(&counts, opcode - 1U);
            for (int left = kp_scan_u8(&counts); left > 0; left--)
                kp_scan_uleb(&program);
        }
    }
}

void kp_lines_read(struct kp_lines *lines, const struct kp_image *image, uint64_t offset,
                   const char *unit_directory, uint64_t code_start)
{
    lines->unit_directory = unit_directory;
    struct kp_scan scan = section_from(image, ".debug_line", offset);
    struct header header = {.image = image};
    if (read_header(lines, &scan, &header))
        run_program(lines, scan, &header, code_start);
    kp_spans_seal(&lines->sequences);
}

const struct kp_line_row *kp_lines_at(const struct kp_lines *lines, uint64_t vaddr)
{
    uint32_t number = kp_spans_find(&lines->sequences, vaddr);
    if (number == KP_NO_SPAN)
        return NULL;
    size_t begin = sequence_begin(lines, number);
    const struct kp_line_row *rows = lines->rows.items + begin;
    size_t count =
        kp_count_up_to(rows, lines->sequence_ends.items[number] - begin, sizeof *rows, vaddr);
    return count > 0 ? &rows[count - 1] : NULL;
}

static void extend_path(struct kp_buffer *path, const char *part)
{
    if (!part || !part[0])
        return;
    if (part[0] == '/')
        path->size = 0;
    else if (path->size > 0 && path->bytes[path->size - 1] != '/')
        kp_buffer_append(path, "/", 1);
    kp_buffer_append_text(path, part);
}

const char *kp_lines_path(struct kp_lines *lines, uint64_t file, struct kp_string_pool *strings)
{
    struct kp_line_file *entry = file < lines->files.count ? &lines->files.items[file] : NULL;
    if (entry && !entry->path && entry->name[0]) {
        // Directory 0 is the unit's own.
        KP_AUTO_BUFFER struct kp_buffer path = {0};
        extend_path(&path, entry->directory > 0 ? lines->unit_directory : NULL);
        if (entry->directory < lines->directories.count)
            extend_path(&path, lines->directories.items[entry->directory]);
        extend_path(&path, entry->name);
        entry->path = kp_string_pool_intern(strings, path.bytes, path.size);
    }
    return entry ? entry->path : NULL;
}

void kp_lines_free(struct kp_lines *lines)
{
    KP_VEC_FREE(&lines->directories);
    KP_VEC_FREE(&lines->files);
    KP_VEC_FREE(&lines->rows);
    KP_VEC_FREE(&lines->sequence_ends);
    kp_spans_free(&lines->sequences);
}
