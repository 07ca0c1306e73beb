#!/usr/bin/env bash
# Runs what pack.sh packed, or the named parts: bash run.sh [tests|examples|sanitizer|benchmark]...
# It looks for NVIDIA's libraries on the library path, in the toolkit at CUDA_HOME (default:
# /usr/local/cuda), and in python3's wheels. SIZE is the matrix's (32768).
set -uo pipefail
cd "$(dirname "$0")"
toolkit=${CUDA_HOME:-/usr/local/cuda}
wheels=$(python3 -c 'import glob, nvidia; print(*(lib for it in nvidia.__path__ for lib in glob.glob(it + "/*/lib")), sep=":")' 2>/dev/null)
export PATH=$PATH:$toolkit/bin
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$toolkit/lib64${wheels:+:$wheels}
[ ! -e "$toolkit/lib64/stubs/libcuda.so" ] || export CUDA_STUB_FOLDER=$toolkit/lib64/stubs
export EPOCHAL_TEST_SECONDS=${EPOCHAL_TEST_SECONDS:-120}
size=${SIZE:-32768}

# Tests hold some streams while others go on, which needs a hardware queue for each.
run_tests() {
    CUDA_DEVICE_MAX_CONNECTIONS=32 "$@" --test-threads 1 --quiet
}

part_tests() {
    run_tests ./tests
}

part_examples() {
    ./pipeline &&
        ./cuda_cholesky --size $((size / 4)) --tile $((size / 32)) &&
        ./cuda_cholesky --size $((size / 8 + 5)) --tile $((size / 64)) --panels host
}

# Left out: tests that fault on purpose, and the contract suite, which is all host work.
part_sanitizer() {
    local check=(compute-sanitizer --error-exitcode 1 --report-api-errors no --track-stream-ordered-races all)
    run_tests "${check[@]}" ./tests --skip faults:: --skip setup:: --skip contract_ &&
        "${check[@]}" ./pipeline &&
        "${check[@]}" ./cuda_cholesky --size 1000 --tile 128 --updates device --memory-budget 600000
}

part_benchmark() {
    ./benchmark "$size"
}

[ $# -gt 0 ] || set -- tests examples benchmark sanitizer
failed=()
for part in "$@"; do
    echo "== $part (at $SECONDS s)"
    "part_$part" || failed+=("$part")
done
[ ${#failed[@]} -eq 0 ] || { echo "== failed: ${failed[*]}"; exit 1; }
echo "== passed in $SECONDS s"
