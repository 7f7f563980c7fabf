#!/usr/bin/env bash
# Usage: tests/run_valgrind.sh BUILD SEED STEPS
#
# Runs the random walk under valgrind, in a host whose Lua state takes its memory from malloc.

# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/../scripts/lib/setup.sh"

build=$1
compile "$build" --target kperf-lua-malloc workloads
# Debian 12's 3.19 has neither pidfd_open nor openat2.
valgrind --version 2>/dev/null | grep -qE -- '-3\.(2[5-9]|[3-9])' ||
    PATH=$(from_conda valgrind valgrind=3.27.1)/bin:$PATH

# valgrind cannot see all that the kernel writes for BPF and perf, so it does not follow which bytes are set.
valgrind --quiet --error-exitcode=1 --exit-on-first-error=yes --undef-value-errors=no \
    --read-inline-info=no "$build/kperf-lua-malloc" "$root/tests/run_walk.lua" "${@:2}" 2>&1 |
    grep -v 'unhandled eBPF command'
