// Reads the SPE data of a file into tables, in order of time, holding little of it at once.
// For the loop thread only.
#pragma once

#include "formats/perfdata/spe_index.h"

struct kp_spe_reader;

// Takes over `index`, and leaves it empty. `left_out` is as for kp_spe_rows_new.
struct kp_spe_reader *kp_spe_reader_new(struct kp_spe_index *index, uint32_t left_out);
void kp_spe_reader_free(struct kp_spe_reader *reader);

// Decodes `count` more rows, and holds them. False if it met the end, or a failure.
bool kp_spe_reader_load(struct kp_spe_reader *reader, size_t count);

// A new table of the rows that it holds, which it goes on holding unless it takes them. NULL once
// loading has failed.
struct kp_table *kp_spe_reader_read(struct kp_spe_reader *reader, bool take, struct kp_error *err);

void kp_spe_reader_stats(const struct kp_spe_reader *reader, kp_stat_visitor *visit, void *context);

// From 0 to 1.
double kp_spe_reader_progress(const struct kp_spe_reader *reader);
