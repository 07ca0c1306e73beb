"""Builds Epochal's benchmark programs, and those of the peers that are installed."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target"))
OUTPUT = TARGET / "benches"
# In a folder that `pack` has made, this lists the programs.
PACKED = HERE / "packed.json"

# Each command line also gets the source's folder, the common flags and the output.
PEERS = {
    "GCC OpenMP": "gcc -fopenmp peers/openmp.c",
    "GCC OpenMP, taskwait": "gcc -fopenmp -DTASKWAIT peers/openmp.c",
    "LLVM OpenMP": "clang -fopenmp peers/openmp.c",
    "LLVM OpenMP, taskwait": "clang -fopenmp -DTASKWAIT peers/openmp.c",
    "StarPU": "gcc peers/starpu.c $(pkg-config --cflags --libs starpu-1.3)",
    "oneTBB": "g++ -std=c++20 peers/tbb.cpp -ltbb",
    "Taskflow": "g++ -std=c++20 peers/taskflow.cpp",
    "Taskflow, async": "g++ -std=c++20 -DSUBMIT_WHILE_RUNNING peers/taskflow.cpp",
    "OpenBLAS": "gcc -fopenmp cholesky/openblas.c -llapacke -lopenblas -lm",
}


@dataclass(frozen=True)
class Program:
    path: Path
    environment: dict[str, str] = field(default_factory=dict)


def build_rust(name: str) -> Program:
    if name == "Cholesky":
        # As the example is built.
        options, path = ["--release", "--features", "cholesky"], TARGET / "release/cholesky-in-rust"
    else:
        binary = "on-" + name.split(",")[0].lower()
        options, path = ["--profile", "bench"], TARGET / "release" / binary
    subprocess.run(
        ["cargo", "build", "--quiet", "--bin", path.name, *options], cwd=HERE, check=True
    )
    return Program(path, {"SUBMIT": name.partition(", ")[2]})


def build(name: str, prefix: Path | None) -> Program | None:
    """Returns None for a peer that is not installed."""
    if name not in PEERS:
        return build_rust(name)
    path = OUTPUT / name.lower().replace(",", "").replace(" ", "-")
    flags = ["-O3", "-DNDEBUG", "-pthread", "-o", str(path)]
    if prefix:
        flags += [f"-isystem{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    command = f"{PEERS[name]} {shlex.join(flags)}"
    compiler = subprocess.run(command, shell=True, cwd=HERE, capture_output=True, text=True)
    if compiler.returncode != 0:
        print(f"skipped {name}, which does not build: {compiler.stderr.strip().splitlines()[0]}")
        return None
    return Program(path)


def pack(built: dict[str, Program], folder: Path) -> None:
    """Copies the programs, the peers' libraries and these scripts, for a machine with no compilers."""
    (folder / "lib").mkdir(parents=True, exist_ok=True)
    for script in HERE.glob("*.py"):
        shutil.copy(script, folder)
    for path in {program.path for program in built.values()}:
        subprocess.run(["strip", "-o", folder / path.name, path], check=True)
        needed = subprocess.run(["ldd", path], check=True, capture_output=True, text=True).stdout
        for name, library in re.findall(r"(\S+) => (/\S+)", needed):
            if not name.startswith(("libc.", "libm.", "libdl.", "libpthread.", "librt.")):
                subprocess.run(["strip", "-o", folder / "lib" / name, library], check=True)
    listed = {name: [program.path.name, program.environment] for name, program in built.items()}
    (folder / PACKED.name).write_text(json.dumps(listed), encoding="utf-8")


def unpack() -> dict[str, Program]:
    listed = json.loads(PACKED.read_text(encoding="utf-8"))
    return {
        name: Program(HERE / file, environment | {"LD_LIBRARY_PATH": str(HERE / "lib")})
        for name, (file, environment) in listed.items()
    }
