#!/usr/bin/env bash
# Usage: tests/run_unit.sh BUILD
#
# Runs the cmocka programs of a build directory, and closes with their totals.
set -u

build=${1:?name a build directory}
passed=0 failed=0 skipped=0

count() {
    grep -c "$1" <<<"$output"
}

for source in "$(dirname "$0")"/unit/*/*.c; do
    name=${source##*/unit/}
    program=${name%.c}
    output=$(CMOCKA_MESSAGE_OUTPUT=TAP timeout 300 "$build/unit/${program/\//_}" 2>&1)
    status=$?
    skips=$(count '^\(not \)\?ok .*# SKIP')
    output=$(sed '/^\(not \)\?ok .*# SKIP/s/.*# //' <<<"$output")
    passes=$(count '^ok ') failures=$(count '^not ok ')
    # A crash, a leak found at exit, or a program that ran nothing.
    if ((failures == 0 && (status != 0 || passes + skips == 0))); then
        failures=1
    fi
    if ((failures)); then
        printf 'FAIL unit/%s (status %d)\n%s\n\n' "$name" "$status" "$(uniq <<<"$output")"
    elif ((skips)); then
        grep -v '^ok \|^# ok\|^1\.\.' <<<"$output"
    fi
    ((passed += passes, failed += failures, skipped += skips))
done

echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
