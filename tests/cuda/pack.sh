#!/usr/bin/env bash
# Packs the CUDA tests, examples and benchmark for a machine with a GPU and no Rust.
# Usage: bash tests/cuda/pack.sh [ARCHIVE]   (default: target/epochal-cuda.tar.gz)
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
archive=$(realpath -m "${1:-$target/epochal-cuda.tar.gz}")
folder=$target/pack/epochal-cuda
cd "$root"

# The tests keep their debug assertions, which some of them are about.
tests=(cargo test --locked -p epochal-cuda-tests --features driver --test cuda --no-run)
"${tests[@]}"
cargo build --locked --profile bench -p epochal-cuda -p epochal-benches --features cuda \
    --bin cuda --example pipeline --example cuda_cholesky

mkdir -p "$folder"
cp "$("${tests[@]}" 2>&1 | sed -n 's/.*Executable.*(\(.*\))/\1/p')" "$folder/tests"
cp "$target/release/cuda" "$folder/benchmark"
cp "$target"/release/examples/{pipeline,cuda_cholesky} tests/cuda/run.sh "$folder"
strip "$folder"/{tests,benchmark,pipeline,cuda_cholesky}
tar -czf "$archive" -C "$folder/.." epochal-cuda
echo "On the machine with the GPU: tar -xzf $(basename "$archive") && bash epochal-cuda/run.sh"
