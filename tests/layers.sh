#!/usr/bin/env bash
# Checks that each layer of the core uses only those below it, by compiling a copy that ends with that layer.
# Unlike a search for imports, this also finds a method or a trait's impl that a later layer adds.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD/core/src/lib.rs
folder=${CARGO_TARGET_DIR:-$PWD/target}/layers

rm -rf "$folder/source"
mkdir -p "$folder/source"
git ls-files -z --cached --others --exclude-standard | tar -c --null -T - --ignore-failed-read | tar -x -C "$folder/source"
cd "$folder/source"
export CARGO_TARGET_DIR=$folder RUSTFLAGS="-A warnings"

for layer in $(sed -nE 's/^(pub )?mod (\w+);/\2/p' "$root" | uniq); do
    last_line=$(grep -nE "^(pub )?mod $layer;" "$root" | tail -1 | cut -d: -f1)
    head -n "$last_line" "$root" >core/src/lib.rs
    for features in "" alloc std; do
        if ! cargo check --quiet --locked -p epochal-core --no-default-features --features "$features"; then
            echo "the layer \"$layer\" uses one above it: see docs/architecture.md" >&2
            exit 1
        fi
    done
done
