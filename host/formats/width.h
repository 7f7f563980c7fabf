// How much of a terminal's line a string takes.
#pragma once

#include "base/buffer.h"

// Cuts printable `text` to at most `cells`, with an ellipsis at the cut. Gives the cells it takes.
size_t kp_text_fit(struct kp_buffer *text, size_t cells);
