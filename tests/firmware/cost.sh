#!/usr/bin/env bash
# Prints flash, RAM per task and instructions per wake, for Epochal and embassy-executor.
set -euo pipefail
cd "$(dirname "$0")"
options=
out=${CARGO_TARGET_DIR:-target}

build() {
    TASKS=$1 WAKES=$2 cargo build -q --release --features "embassy $options" --target "$target" --bin "cost-$3"
    elf=$out/$target/release/cost-$3
}
flash() { build 1 1 "$1" && size "$elf" | awk 'NR == 2 { print $1 + $2 }'; }
ram() { build "$1" 1 "$2" && size "$elf" | awk 'NR == 2 { print $2 + $3 }'; }

# QEMU logs one line for each instruction that it runs.
instructions() {
    build 1 "$1" "$2"
    qemu-system-arm -M "$board" -nic none -display none -serial none -monitor none \
        -semihosting-config enable=on,target=native -singlestep -d exec,nochain -kernel "$elf" 2>&1 | grep -c '^Trace'
}

echo "| Core | Runtime | Flash (bytes) | RAM per task (bytes) | Instructions per wake |"
echo "|---|---|--:|--:|--:|"
for machine in "M3 thumbv7m-none-eabi lm3s6965evb" "M0 thumbv6m-none-eabi microbit"; do
    read -r core target board <<<"$machine"
    bare=$(flash nothing)
    for runtime in epochal embassy; do
        per_task=$((($(ram 17 $runtime) - $(ram 1 $runtime) + 8) / 16))
        per_wake=$((($(instructions 2000 $runtime) - $(instructions 1000 $runtime) + 500) / 1000))
        echo "| Cortex-$core | $runtime | $(($(flash $runtime) - bare)) | $per_task | $per_wake |"
    done
    echo "| Cortex-$core | epochal, with values | $(($(flash epochal-values) - bare)) | | |"
    echo "| Cortex-$core | the same, with \`terse-errors\` | $(($(options=terse flash epochal-values) - bare)) | | |"
done
