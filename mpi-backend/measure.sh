#!/usr/bin/env bash
# Prints the figures of docs/cluster.md. Run it on a quiet machine with at least two cores.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --locked --release -p epochal-mpi --examples
examples=${CARGO_TARGET_DIR:-target}/release/examples
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1

launch() {
    echo
    timeout 600 mpirun --bind-to none -n "$1" "$examples/$2" "${@:3}"
}

mpirun --version | sed -n 1p
for _ in 1 2 3 4 5; do
    launch 2 ping_pong
done
launch 2 mpi_cg --beside-plain-mpi
for layout in "1 1" "1 2" "2 1" "4 1"; do
    read -r ranks threads <<<"$layout"
    printf '\n== %s ranks, %s threads each; three runs\n' "$ranks" "$threads"
    for _ in 1 2 3; do
        launch "$ranks" mpi_cholesky --threads "$threads"
    done
done
