// Where the machine describes its CPUs and PMUs. Tests put a made-up tree in its place.
#pragma once

// What goes before "/sys/..." and "/proc/cpuinfo": $KPERF_SYSROOT, or "".
const char *kp_machine_root(void);

// Replaces that; NULL brings it back. For the loop's thread only.
void kp_machine_set_root(const char *root);
