#!/usr/bin/env bash
# Builds the released examples, manual and contract suite against today's crates, and runs the manual's
# programs and the suite.
set -euo pipefail
cd "$(dirname "$0")/.."
RELEASE=eb641a8
checkout=$PWD
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
folder=$CARGO_TARGET_DIR/compatibility

git cat-file -e $RELEASE 2>/dev/null || git fetch --unshallow
rm -rf "$folder"
mkdir -p "$folder"
git archive $RELEASE README.md docs tests/src {std-backends,cuda-backend,mpi-backend}/examples | tar -x -C "$folder"
cp Cargo.lock "$folder"
cd "$folder"

# These two pages need a driver and a launcher, so they are only built.
sed -i 's/^```rust$/```rust,no_run/' docs/{cuda,cluster}.md
cat >>tests/src/lib.rs <<'END'
#[cfg(doctest)]
#[doc = include_str!("../../docs/cuda.md")]
#[doc = include_str!("../../docs/cluster.md")]
struct CodeOfTheBackends;
END

cat >tests/suite.rs <<'END'
use epochal::prelude::*;
epochal_contract::suite!(debug, |hook| DebugScheduler::builder().failure_hook(move |e| hook(e)).build());
epochal_contract::suite!(pool, |hook| {
    PoolScheduler::builder().participants(2).failure_hook(move |e| hook(e)).build().unwrap()
});
END

# The release's features, and the cudarc that a program which also uses it directly had to ask for.
cat >Cargo.toml <<END
[workspace]

[package]
name = "released"
edition = "2024"

[lib]
name = "epochal_contract"
path = "tests/src/lib.rs"

[features]
default = ["numa", "perfetto"]
numa = []
perfetto = []

[dependencies]
epochal = { path = "$checkout/std-backends", features = ["faer-0_24", "ndarray-0_17", "numa", "perfetto", "tracing"] }
epochal-core = { path = "$checkout/core", features = ["alloc", "std", "faer-0_24", "ndarray-0_17"] }
epochal-cuda = { path = "$checkout/cuda-backend" }
epochal-mpi = { path = "$checkout/mpi-backend" }
async-stream = "0.3"
clap = { version = "4", features = ["derive"] }
critical-section = { version = "1.2", features = ["std"] }
crossbeam-channel = "0.5"
ctrlc = "3"
cudarc = { version = "0.19", default-features = false, features = ["cuda-12080", "dynamic-loading"] }
faer = { version = "0.24", default-features = false, features = ["std", "linalg"] }
fastrand = "2"
flate2 = "1"
futures-util = { version = "0.3", default-features = false, features = ["std"] }
indicatif = { version = "0.18", default-features = false }
mpi = { version = "0.8", default-features = false }
nalgebra-sparse = { version = "0.12", features = ["io"] }
serde = { version = "1", features = ["derive"] }
tempfile = "3"
tokio = { version = "1", features = ["rt-multi-thread", "sync", "time"] }

# These match the workspace, so that its builds of the other crates are used again.
[build-dependencies]
syn = { version = "2", features = ["extra-traits", "visit"] }

[profile.dev]
lto = "off"

[lints.rust]
unexpected_cfgs = "allow"
END
for path in ./*/examples/{*.rs,*/main.rs}; do
    name=${path#*/examples/}
    printf '[[example]]\nname = "%s"\npath = "%s"\n' "${name%%[./]*}" "$path" >>Cargo.toml
done

cargo test --quiet --test suite
cargo test --quiet --doc
cargo build --quiet --examples
