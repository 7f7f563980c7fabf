// Where a CPU lies in the machine.
#pragma once

struct kp_cpu_place {
    int core;      // the kernel's number, which repeats across sockets, dies and clusters
    int first_cpu; // the lowest of the core's threads, which tells the core from all others
    int cluster;   // of cores that share a cache or a bus; -1 if the kernel does not say
    int socket;
    int node;
};

// A kernel that does not say gives a core of its own, socket 0 and node 0.
struct kp_cpu_place kp_topology_locate(int cpu);
