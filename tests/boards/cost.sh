#!/usr/bin/env bash
# Prints the flash that the sampler takes, beside its twin on embassy.
set -euo pipefail
cd "$(dirname "$0")"

flash() {
    cargo build -q --release --target "$target" --bin "$1" --features "twin ${2:-}"
    size "${CARGO_TARGET_DIR:-target}/$target/release/$1" | awk 'NR == 2 { print $1 + $2 }'
}

echo '| Target | Epochal | With `terse-errors` | embassy |'
echo '|---|--:|--:|--:|'
for target in thumbv7m-none-eabi thumbv6m-none-eabi riscv32imc-unknown-none-elf; do
    echo "| \`$target\` | $(flash sampler) | $(flash sampler terse) | $(flash twin) |"
done
