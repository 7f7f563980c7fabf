#!/usr/bin/env bash
# Usage: tests/run_unprivileged.sh BUILD [ARGUMENT OF tests/run.lua...]
#
# Runs the specs without privileges. Root runs them as nobody, in a copy of the checkout, since the
# checkout itself may lie where only root can enter.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
shift
cd "$root"
if (($(</proc/sys/kernel/perf_event_paranoid) > 2)); then
    echo "SKIP all: kernel.perf_event_paranoid allows a user nothing"
    echo "0 passed, 0 failed, 1 skipped"
    exit
fi
((EUID == 0)) || exec "$build/kperf-lua" tests/run.lua "$@"

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
mkdir "$copy/build" "$copy/home"
cp -r README.md bpf docs host lua packaging scripts tests "$copy"
cp -r "$build"/{kperf-lua,unit,workloads} "$copy/build"
chmod -R a+rX "$copy"
chown 65534:65534 "$copy"/{build,home}
cd "$copy"
KPERF_TEST_DATA=${KPERF_TEST_DATA:-$(realpath -m "$root/../shared/data")} HOME=$copy/home \
    setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps -all \
    env -u XDG_CACHE_HOME build/kperf-lua tests/run.lua "$@"
