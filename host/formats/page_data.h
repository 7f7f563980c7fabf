// Columns as a report's page reads them: a byte or three a value, and quick to decode.
// web/common/columns.js is the other side.
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "formats/output.h"
#include "table/column.h"

// A column, and what it is packed as. The name of its encoding is one of:
//   "varints"  LEB128: 0 for a missing value, else 1 + its zigzag form
//   "steps"    the same of each value less the one before it
//   "doubles"  8 bytes each, NaN for a missing one
//   "words"    8 bytes each, for what a double can't hold; then a byte each, 1 for a missing one
// A string or stack is the number, from 0, of its printable line in `texts`.
struct kp_page_column {
    const struct kp_column *column;
    const char *encoding;
    struct kp_buffer values;
    struct kp_buffer texts;
};

// Sets the rest of each from its `column`.
void kp_page_pack(struct kp_page_column *columns, size_t count);

// Bytes for a page to hold as lines, each a piece of them in zlib's format and then in base64.
// Workers compress the pieces while more are added. Zeroed, it is empty.
struct kp_page_blob {
    size_t size;
    struct kp_buffer pending;
    KP_VEC(struct kp_page_line *) lines;
};

void kp_page_blob_add(struct kp_page_blob *blob, const char *bytes, size_t size);
// Writes the lines, after one that holds `head`.
void kp_page_blob_write(struct kp_page_blob *blob, struct kp_string head, struct kp_output *output);
void kp_page_blob_free(struct kp_page_blob *blob);
