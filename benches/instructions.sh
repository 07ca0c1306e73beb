#!/usr/bin/env bash
# Prints the instructions per task of each given build of `instructions`, or of this checkout's. It needs valgrind.
set -euo pipefail
if [ $# = 0 ]; then
    cargo build -q --profile bench -p epochal-benches --bin instructions
    set -- "${CARGO_TARGET_DIR:-$(dirname "$0")/../target}/release/instructions"
fi
TASKS=60000

# The least of three, since the worker spins for longer in some runs.
count() {
    for _ in 1 2 3; do
        SUBMIT=$3 valgrind --tool=callgrind --callgrind-out-file=/dev/null "$1" "$2" 1 "$4" 0 2>&1
    done | sed -n 's/.*Collected : //p' | sort -n | sed -n 1p
}

for case in {chain,stencil,fanout,spawn}{:,:"from a task"} chain:{"high priority","under a token"} commute: reduce: part:; do
    printf '%-24s' "${case/:/ }"
    for program in "$@"; do
        # The difference of two sizes leaves the start-up out.
        small=$(count "$program" "${case%:*}" "${case#*:}" $TASKS)
        large=$(count "$program" "${case%:*}" "${case#*:}" $((2 * TASKS)))
        printf '%6d' $(((large - small) / TASKS))
    done
    echo
done
