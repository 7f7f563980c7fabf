# Runs the steps of scripts/test, and adds up their results. Source it after setup.sh.
# shellcheck shell=bash

# Makes $scratch, which lasts until the script ends.
begin_steps() {
    scratch=$(mktemp -d)
    lanes=()
    trap '((${#lanes[@]} == 0)) || kill -- "${lanes[@]/#/-}" || true; rm -rf "$scratch"' EXIT
    touch "$scratch/results" "$scratch/failures"
}

# step TESTS TITLE COMMAND...: runs COMMAND and appends "PASSED FAILED SKIPPED SECONDS CPU TITLE" to
# the results. It counts as one failure if it fails without saying so, or if TESTS is "yes" and it
# prints no totals.
step() {
    local has_tests=$1 title=$2 began=$SECONDS TIMEFORMAT=%0U+%0S cpu log status totals passed failed skipped
    log=$(mktemp -p "$scratch")
    echo "== $title"
    # Not `|| status=$?`, which would turn off `set -e` within a function given as COMMAND.
    set +e
    { time { (set -e && "${@:3}") </dev/null 2>&1; }; } 2>"$log.cpu" | tee "$log" | sed -u 's/^/ | /'
    status=${PIPESTATUS[0]}
    set -e
    totals=$(sed -En 's/^([0-9]+) passed, ([0-9]+) failed, ([0-9]+) skipped$/\1 \2 \3/p' "$log" | tail -n 1)
    read -r passed failed skipped <<<"${totals:-0 0 0}"
    if ((status != 0 && failed == 0)); then
        echo " | ended with status $status"
        failed=1
    elif [[ $has_tests == yes ]] && ((passed + failed + skipped == 0)); then
        echo " | ran no test"
        failed=1
    fi
    if ((failed > 0)) || grep -aq '^FLAKY' "$log"; then
        echo "== failures in: $title"
        grep -aE -A 12 -m 10 '^(FAIL|FLAKY)' "$log" | cut -c 1-300 || tail -n 30 "$log"
    fi >>"$scratch/failures"
    cpu=$(($(<"$log.cpu")))
    echo "$passed $failed $skipped $((SECONDS - began)) $cpu $title" >>"$scratch/results"
    step_failures=$failed
}

# count TITLE COMMAND...: a step that closes with "N passed, N failed, N skipped".
count() {
    step yes "$@"
}

# check TITLE COMMAND...: a step that has only a status.
check() {
    step no "$@"
}

# require TITLE COMMAND...: a check without which the rest cannot run.
require() {
    check "$@"
    ((step_failures == 0)) || end_steps
}

# beside COMMAND...: takes steps in the background, on whatever CPU time the foreground leaves, and
# keeps their output for the end.
beside() {
    # In a process group of its own, so that all of it can be ended if this script is.
    set -m
    {
        chrt --idle --pid 0 "$BASHPID"
        "$@"
    } >"$scratch/lane${#lanes[@]}" 2>&1 &
    set +m
    lanes+=($!)
}

# Waits for the background, prints the failures again, a line for each step and the totals, and exits.
end_steps() {
    local lane
    for lane in "${!lanes[@]}"; do
        wait "${lanes[lane]}" || echo "0 1 0 0 0 a step that died" >>"$scratch/results"
        unset 'lanes[lane]'
        cat "$scratch/lane$lane"
    done
    cat "$scratch/failures"
    awk -v flaky="$(grep -ac '^FLAKY' "$scratch/failures")" 'BEGIN { print "\npassed failed skipped seconds of CPU" }
        { passed += $1; failed += $2; skipped += $3
          printf "%6d %6d %7d %7d %6d  ", $1, $2, $3, $4, $5; sub(/^([0-9]+ )+/, ""); print }
        END { if (flaky) printf "\n%d of those that passed had failed once: see FLAKY above.\n", flaky
              printf "\n%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit failed > 0 }' \
        "$scratch/results"
    exit
}
