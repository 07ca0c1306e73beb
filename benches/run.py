#!/usr/bin/env python3
"""Measures Epochal beside the peers that are installed, on Linux. See docs/performance.md."""

import argparse
import importlib.util
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import cases
import programs
import report
from cases import Run

TIMEOUT_SECONDS = 20


def sample(run: Run, program: programs.Program) -> dict[str, float] | None:
    """Runs it once, on as many CPUs as it has threads. Returns None if it times out."""
    cpus = sorted(os.sched_getaffinity(0))[: run.threads]
    command = [
        "taskset",
        "-c",
        ",".join(map(str, cpus)),
        str(program.path),
        run.workload,
        *map(str, (run.threads, run.size, run.grain, run.period or run.size)),
    ]
    spin = ["taskset", "-c", str(cpus[-1]), sys.executable, "-c", "while True: pass"]
    rival = subprocess.Popen(spin) if run.is_crowded else None
    try:
        done = subprocess.run(
            command,
            env=os.environ | program.environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return None
    finally:
        if rival:
            rival.kill()
            rival.wait()
    if done.returncode != 0:
        sys.exit(f"{run} failed with status {done.returncode}:\n{done.stderr}")
    result: dict[str, float] = json.loads(done.stdout)
    return result


def measure(runs: list[Run], built: dict[str, programs.Program], repeats: int) -> report.Samples:
    """Goes through all runs once for each repeat, so that a noisy spell hits them alike."""
    samples: report.Samples = {run: [] for run in runs}
    for repeat in range(repeats):
        print(f"pass {repeat + 1} of {repeats}, over {len(samples)} runs", file=sys.stderr)
        for run, taken in samples.items():
            if (repeat == 0 or taken) and (result := sample(run, built[run.program])):
                taken.append(result)
    return samples


def compare_checksums(samples: report.Samples) -> None:
    for run, taken in samples.items():
        right = samples[run.reference()][0]["checksum"]
        for got in (result["checksum"] for result in taken):
            if got != right and not (
                isinstance(right, float) and math.isclose(got, right, rel_tol=1e-9)
            ):
                sys.exit(f"{run} gave the checksum {got}, not {right}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables",
        nargs="*",
        metavar="TABLE",
        help=f"any of {', '.join(cases.tables(2))} (default: all)",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--only", metavar="TEXT", default="", help="only the rows whose name has this text"
    )
    parser.add_argument(
        "--prefix", type=Path, help="where else to look for the peers' include/ and lib/"
    )
    parser.add_argument(
        "--baseline", type=Path, help="an on-epochal that was built from another commit"
    )
    parser.add_argument(
        "--pack", type=Path, metavar="DIR", help="only build, into a folder whose run.py runs anywhere"
    )
    arguments = parser.parse_args()
    known = cases.tables(arguments.threads)
    if unknown := set(arguments.tables) - set(known):
        parser.error(f"there is no table {', '.join(unknown)}")
    if not 1 <= arguments.threads <= len(os.sched_getaffinity(0)) or arguments.repeats < 1:
        parser.error("--threads must be from 1 to the number of CPUs, and --repeats at least 1")
    tables = {name: known[name] for name in arguments.tables or known}
    if "efficiency" in tables and not arguments.pack and not importlib.util.find_spec("matplotlib"):
        parser.error("the efficiency chart needs matplotlib")

    wanted = [
        run
        for table in tables.values()
        for (row, _), run in table.cells.items()
        if arguments.only in row
    ]
    runs = [each for run in wanted for each in (run.reference(), run)]
    programs.OUTPUT.mkdir(parents=True, exist_ok=True)
    names = dict.fromkeys(run.program for run in runs if run.program != "baseline")
    prefix = arguments.prefix and arguments.prefix.resolve()
    if programs.PACKED.exists():
        built = programs.unpack()
    else:
        built = {name: program for name in names if (program := programs.build(name, prefix))}
    if arguments.pack:
        return programs.pack(built, arguments.pack)
    if arguments.baseline:
        built["baseline"] = programs.Program(arguments.baseline.resolve())
    samples = measure([run for run in runs if run.program in built], built, arguments.repeats)
    compare_checksums(samples)

    text = "\n".join(
        f"## {name}\n\n{report.markdown(samples, table)}" for name, table in tables.items()
    )
    (programs.OUTPUT / "results.md").write_text(text, encoding="utf-8")
    if "efficiency" in tables:
        report.draw_efficiency(samples, tables["efficiency"], programs.OUTPUT / "efficiency.svg")
    print(f"{text}\nEvery checksum agrees. The results are in {programs.OUTPUT}.")


if __name__ == "__main__":
    main()
