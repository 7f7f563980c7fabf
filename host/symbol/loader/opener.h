// Gets hold of the very file behind a mapping while its process still lives, so that names stay
// right after the file is replaced or the process has gone.
#pragma once

#include "symbol/file.h"

// Opens files, and shares one kp_file among mappings of the same content. Each thread has its
// own.
struct kp_opener;

struct kp_opener *kp_opener_new(void);
void kp_opener_free(struct kp_opener *opener);

// A new reference, or NULL if there is nothing to hold or it can't be proved to be what was
// mapped. Never blocks on what a process may have planted, such as a FIFO.
struct kp_file *kp_opener_catch(struct kp_opener *opener, const struct kp_mapped *mapped);

// Now and then closes the files that nothing else holds. Call it also while no mapping comes.
void kp_opener_sweep(struct kp_opener *opener);
