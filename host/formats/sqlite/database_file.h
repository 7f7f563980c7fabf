// Lets SQLite write a file that has no name, by its descriptor.
#pragma once

// The name of a VFS whose file names are descriptors in decimal, which stay their owner's.
// It has no locks and no journal, and leaves syncing to the owner.
const char *kp_database_descriptor_vfs(void);
