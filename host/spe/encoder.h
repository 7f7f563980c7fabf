// The reverse of the decoder.
#pragma once

#include "base/buffer.h"
#include "spe/record.h"

// Appends the packets of the record's fields and extras, without padding.
void kp_spe_encode(const struct kp_spe_record *record, struct kp_buffer *out);
