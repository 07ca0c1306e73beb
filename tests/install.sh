#!/usr/bin/env bash
# Builds and runs the README's program outside the checkout: once from the archives of
# `cargo package`, and once from the last commit by its git URL.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
archives=${CARGO_TARGET_DIR:-$PWD/target}/package
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

rm -f "$archives"/*.crate
cargo package --quiet --locked --no-verify --allow-dirty \
    -p epochal-core -p epochal -p epochal-cuda -p epochal-mpi -p epochal-contract
for archive in "$archives"/*.crate; do
    tar -xzf "$archive" -C "$outside"
    name=$(basename "$archive" .crate)
    ls "$outside/$name"/{README.md,LICENSE-MIT,LICENSE-APACHE,src/lib.rs} >/dev/null
    patches+="${name%-*} = { path = \"$outside/$name\" }"$'\n'
done

run_with() {
    local program=$outside/$1
    cargo new --quiet --vcs none "$program"
    echo "$2" >>"$program/Cargo.toml"
    awk '/^```rust/ { inside = 1; next } inside && /^```/ { exit } inside' README.md >"$program/src/main.rs"
    local printed
    printed=$(cd "$program" && CARGO_TARGET_DIR=$outside/target cargo run --quiet)
    echo "$1: $printed"
    [ "$printed" = 30 ]
}

run_with from-archives "epochal = \"*\"
[patch.crates-io]
$(grep -E '^epochal(-core)? ' <<<"$patches")"
run_with from-git "epochal = { git = \"file://$checkout\", rev = \"$(git rev-parse HEAD)\" }"
