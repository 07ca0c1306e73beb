#!/usr/bin/env bash
# Packs the scaling benchmark, with rayon and Taskflow, for a larger Linux machine that has Python 3.10 and no Rust.
# Usage: bash benches/pack-scaling.sh [--prefix DIR]   (where else to look for Taskflow's include/)
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
target=${CARGO_TARGET_DIR:-$here/../target}
folder=$target/pack/epochal-scaling
tables=$(echo scaling-{wide,spawn,search,sum})

rm -rf "$folder"
python3 "$here/run.py" $tables --threads 1 --pack "$folder" "$@"
[ -e "$folder/taskflow" ] || { echo "Taskflow does not build: install it, or give --prefix" >&2; exit 1; }
cat >"$folder/run.sh" <<END
#!/usr/bin/env bash
# Runs on 1, 2, 4 and more threads, up to the number of CPUs or --threads.
cd "\$(dirname "\$0")" && CARGO_TARGET_DIR=results exec python3 run.py $tables --threads "\$(nproc)" "\$@"
END
tar -czf "$target/epochal-scaling.tar.gz" -C "$folder/.." epochal-scaling
echo "Copy $(realpath "$target/epochal-scaling.tar.gz"), and there: tar -xzf epochal-scaling.tar.gz && bash epochal-scaling/run.sh"
