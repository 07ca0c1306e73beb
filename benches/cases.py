"""What is measured: the tables, and the runs behind each of their cells."""

from dataclasses import dataclass, replace

EPOCHAL = ["Epochal", "Epochal, from a task"]
OPENMP = ["GCC OpenMP", "GCC OpenMP, taskwait", "LLVM OpenMP", "LLVM OpenMP, taskwait"]
DATA_FLOW = [*EPOCHAL, *OPENMP, "StarPU", "oneTBB", "Taskflow", "Taskflow, async"]
EXECUTORS = ["tokio", "async-executor"]
STENCIL_GRAINS = [2**power for power in range(4, 15)]


@dataclass(frozen=True)
class Run:
    program: str
    workload: str
    threads: int
    size: int
    grain: int = 0
    # The tasks after which the graph starts again, if it does.
    period: int = 0
    # Whether another process spins on one of its CPUs.
    is_crowded: bool = False

    def operations(self) -> int:
        """What its time is divided by."""
        if self.workload != "fib":
            return self.size
        before, forks = 0, 0
        for _ in range(self.size - 1):
            before, forks = forks, forks + before + 1
        return forks

    def reference(self) -> "Run":
        """The run that gives the right checksum."""
        if self.program in ("Cholesky", "OpenBLAS"):
            return Run("Cholesky", "loop", 1, self.size, 256)
        if self.program == "grids":
            return replace(self, workload=self.workload.removesuffix("-rayon"), threads=1, grain=8)
        if self.workload == "temporaries":
            return replace(self, program="serial", threads=1, grain=0)
        if self.workload.startswith("add-"):
            return replace(self, workload="add-write", threads=1)
        return replace(self, program="serial", threads=1, is_crowded=False)


@dataclass(frozen=True)
class Table:
    title: str
    # ns, ms, MiB, GFLOP/s, efficiency, share or counts.
    unit: str
    # By row and column.
    cells: dict[tuple[str, str], Run]


def column(
    title: str, programs: list[str], workload: str, threads: int, size: int, grain: int = 0
) -> dict[tuple[str, str], Run]:
    def scaled(program: str) -> int:
        # These take tens of microseconds a task, and GCC's time for each grows with the backlog.
        slow = program == "StarPU" or (
            program == "GCC OpenMP" and workload not in ("chain", "batch")
        )
        return max(size // 20, min(size, 3200)) if slow else size

    return {
        (program, title): Run(program, workload, threads, scaled(program), grain)
        for program in programs
    }


def merged(columns: list[dict[tuple[str, str], Run]]) -> dict[tuple[str, str], Run]:
    return {key: run for cells in columns for key, run in cells.items()}


def graphs(sizes: dict[str, int], threads: list[int]) -> dict[tuple[str, str], Run]:
    return merged(
        [
            column(f"{name}, {count}", DATA_FLOW, name, count, size)
            for name, size in sizes.items()
            for count in threads
        ]
    )


def repeated(threads: int) -> dict[str, Table]:
    ours = "Epochal, repeated"
    periods = {"chain": 10_000, "stencil": 6400, "fanout": 6450}
    irregular = {"wavefront": 6144, "tree": 6138, "random": 6400}
    reruns = {
        (row, f"{name}, {count}"): Run(row, name, count, (100 if name == "chain" else 40) * period, 0, period)
        for name, period in (periods | irregular).items()
        for count in ([threads] if name in irregular else [1, threads])
        for row in [ours, "Taskflow", "oneTBB"]
    }
    sweep = {
        (row, str(grain)): Run(row, "stencil", threads, 40 * 6400, grain, 6400)
        for grain in [2**power for power in range(3, 10)]
        for row in [ours, "Taskflow", "oneTBB"]
    }
    stencil = Run(ours, "stencil", threads, 5000 * 128, 256, 128)
    adverse = {
        (row, title): replace(run, program=row)
        for row in [ours, "Epochal"]
        for title, run in {
            "undisturbed": stencil,
            "a busy process": replace(stencil, is_crowded=True),
            f"{8 * threads} workers": replace(stencil, threads=8 * threads),
            "uneven, small": replace(stencil, workload="uneven", grain=32),
            "uneven, large": replace(stencil, workload="uneven", size=200 * 128, grain=2048),
        }.items()
    }
    once = {
        (row, f"{name}, {size:,}"): Run(row, name, threads, size)
        for name in ["chain", "stencil"]
        for size in [10_000, 100_000, 1_000_000]
        for row in [ours, "Epochal"]
    }
    return {
        "repeat": Table("Nanoseconds per task, by workload and threads", "ns", reruns),
        "repeat-efficiency": Table("Efficiency, by a task's serial time", "share", sweep),
        "repeat-adverse": Table("Nanoseconds per task", "ns", adverse),
        "recording": Table("Nanoseconds per task for one round, by workload and tasks", "ns", once),
    }


def forks(threads: int) -> dict[str, Table]:
    ours = ["Epochal, forks", "rayon"]

    def table(title: str, unit: str, *cases: tuple[list[str], str, int, int]) -> Table:
        columns = [
            column(f"{name}, {count}", programs, name, count, size, grain)
            for programs, name, size, grain in cases
            for count in [1, threads]
        ]
        return Table(f"{title}, by workload and threads", unit, merged(columns))

    recursions = {"queens": 12, "search": 1_000_000, "sort": 1 << 21, "product": 512}
    loops = [*ours, "oneTBB"]
    return {
        "forks": table(
            "Nanoseconds per fork or loop",
            "ns",
            ([*ours, "chili"], "fib", 35, 0),
            (loops, "batch", 100_000, 0),
        ),
        "recursions": table("Milliseconds", "ms", *[(ours, *it, 0) for it in recursions.items()]),
        "loops": table("Milliseconds", "ms", (loops, "sum", 20, 0), (loops, "slow-items", 16, 500_000)),
    }


def scaling(threads: int) -> dict[str, Table]:
    """From one thread to all, for a larger machine."""
    counts = sorted({2**power for power in range(threads.bit_length())} | {threads})

    def table(title: str, unit: str, programs: list[str], workload: str, size: int, grain: int) -> Table:
        columns = [column(str(count), programs, workload, count, size, grain) for count in counts]
        return Table(f"{title}, by threads", unit, merged(columns))

    graphs = [*EPOCHAL, "Taskflow", "Taskflow, async"]
    forks = ["Epochal, forks", "rayon"]
    return {
        "scaling-wide": table("Nanoseconds per task of a stencil 512 wide, of 10 µs tasks", "ns", graphs, "wide", 102_400, 4000),
        "scaling-spawn": table("Nanoseconds per empty task", "ns", [*EPOCHAL, "rayon"], "spawn", 1_000_000, 0),
        "scaling-search": table("Milliseconds for an uneven recursion", "ms", forks, "search", 10_000_000, 0),
        "scaling-sum": table("Milliseconds for a parallel sum", "ms", forks, "sum", 20, 0),
    }


def cholesky(threads: int) -> dict[tuple[str, str], Run]:
    cells = {}
    for tile in [32, 64, 128, 192, 256, 512]:
        cells["Epochal, faer's kernels", str(tile)] = Run(
            "Cholesky", "epochal", threads, 4096, tile
        )
        cells["plain loop, faer's kernels", str(tile)] = Run("Cholesky", "loop", 1, 4096, tile)
        if 4096 % tile == 0:
            cells["GCC OpenMP tasks, OpenBLAS's kernels", str(tile)] = Run(
                "OpenBLAS", "openmp", threads, 4096, tile
            )
    cells["faer's parallel Cholesky", "whole"] = Run("Cholesky", "faer", threads, 4096)
    cells["OpenBLAS's dpotrf", "whole"] = Run("OpenBLAS", "openblas", threads, 4096)
    return cells


def tables(threads: int) -> dict[str, Table]:
    loops = [*EPOCHAL, "rayon", "oneTBB", "GCC OpenMP", "LLVM OpenMP"]
    tasks = [
        column("spawn", [*EPOCHAL, "rayon", "oneTBB", *EXECUTORS], "spawn", threads, 1_000_000),
        column("fib", ["Epochal", *EXECUTORS], "fib", threads, 32),
        column("yield", ["Epochal", *EXECUTORS], "yield", threads, 1_000_000),
        column("ping-pong", ["Epochal", *EXECUTORS], "ping-pong", threads, 200_000),
        column("round trip", ["Epochal", "rayon", "tokio"], "round-trip", threads, 20_000),
        column("batch, trivial", loops, "batch", threads, 100_000),
        column("batch, uneven", loops, "batch", threads, 500, 6000),
    ]
    sweep = [
        column(str(grain), DATA_FLOW, "stencil", threads, 64 * min(1000, 1_024_000 // grain), grain)
        for grain in STENCIL_GRAINS
    ]
    growth = [
        column("1 M tasks", EPOCHAL, "chain", threads, 1_000_000),
        column("10 M tasks", EPOCHAL, "chain", threads, 10_000_000),
        column("128 readers", EPOCHAL, "fanout", threads, 1_000_000, 128),
        column("1280 readers", EPOCHAL, "fanout", threads, 1_000_000, 1280),
        column("10 inputs", EPOCHAL, "inputs", threads, 4_000_000, 10),
        column("100 inputs", EPOCHAL, "inputs", threads, 4_000_000, 100),
        column("1000 inputs", EPOCHAL, "inputs", threads, 4_000_000, 1000),
    ]
    channels = [
        column(
            f"{senders} to 1, capacity {capacity}",
            ["Epochal", "tokio"],
            f"channel-{senders}",
            threads,
            1_000_000,
            capacity,
        )
        for senders in [1, 8]
        for capacity in [1, 64, 4096]
    ]
    joins = {
        (row, f"{group:,} at a time"): Run("Epochal", workload, threads, 2_000_000, group)
        for row, workload in [("an iterator", "when-all"), ("a Vec", "when-all-vec")]
        for group in [1000, 1_000_000]
    }
    grids = {
        (row, f"{name}, {side} by {band}"): Run("grids", name + suffix, threads, side, band)
        for row, suffix in [("Epochal", ""), ("rayon", "-rayon")]
        for name in ["heat", "cg"]
        for side in [1024, 2048]
        for band in [8, 64]
    }
    accesses = {
        (f"{count} thread{'s' * (count > 1)}", name): Run("Epochal", f"add-{name}", count, 500_000)
        for count in [1, threads]
        for name in ["write", "commute", "reduce", "in-order", "part"]
    }
    options = ["Epochal", "Epochal, high priority", "Epochal, under a token", "Epochal, in a scope"]
    with_vec = {"stencil": ["Epochal, reads in a Vec"]}
    observed = ["baseline", "Epochal", "Epochal, recorded", "Epochal, registry on"]
    loads = {
        "stencil": (256_000, 0),
        "fanout": (258_000, 0),
        "spawn": (1_000_000, 0),
        "fib": (30, 0),
    }
    workers = {
        (name, f"{count} workers"): Run("Epochal", name, count, *load)
        for name, load in loads.items()
        for count in [2, 8, 64]
    }
    temporaries = {
        (row, f"{count} worker{'s' * (count > 1)}"): Run("Epochal", "temporaries", count, 4000, mib)
        for row, mib in [("no budget", 0), ("32 MiB", 32)]
        for count in [1, 2, 8]
    }
    regular = {"chain": 1_000_000, "stencil": 256_000, "fanout": 258_000}
    irregular = dict.fromkeys(["wavefront", "tree", "random"], 256_000)
    return {
        "graphs": Table(
            "Nanoseconds per task, by workload and threads", "ns", graphs(regular, [1, threads])
        ),
        "irregular": Table(
            "Nanoseconds per task, by workload and threads", "ns", graphs(irregular, [threads])
        ),
        "efficiency": Table(
            "Smallest stencil task, in µs, that reaches an efficiency", "efficiency", merged(sweep)
        ),
        "microsecond": Table(
            "Efficiency, by a task's serial time",
            "share",
            merged(
                [
                    column(str(grain), [*EPOCHAL, "oneTBB", "Taskflow"], "stencil", threads, 256_000, grain)
                    for grain in [300, 450, 630]
                ]
            ),
        ),
        **scaling(threads),
        **repeated(threads),
        **forks(threads),
        "tasks": Table(f"Nanoseconds per operation on {threads} threads", "ns", merged(tasks)),
        "channels": Table(f"Nanoseconds per message on {threads} threads", "ns", merged(channels)),
        "joins": Table("Nanoseconds to spawn a task and join it with when_all", "ns", joins),
        "grids": Table(f"Milliseconds on {threads} threads, by side and band", "ms", grids),
        "accesses": Table("Nanoseconds per task that adds to one value", "ns", accesses),
        "options": Table(
            "Nanoseconds per task, with an option on every task",
            "ns",
            merged(
                [
                    column(f"{name}, {count}", options + with_vec.get(name, []), name, count, size)
                    for name, size in regular.items()
                    for count in [1, threads]
                ]
            ),
        ),
        "diagnostics": Table(
            "Nanoseconds per task, with diagnostics off and on",
            "ns",
            merged(
                [
                    column(f"{name}, {count}", observed, name, count, size)
                    for name, size in regular.items()
                    for count in [1, threads]
                ]
            ),
        ),
        "idle": Table(
            "Milliseconds of CPU time for a task each millisecond, over 2 s",
            "ms",
            column("idle", ["Epochal", "rayon", *EXECUTORS, "serial"], "idle", threads, 2000),
        ),
        "growth": Table("Nanoseconds per task, reader or input", "ns", merged(growth)),
        "memory": Table(
            "Peak resident MiB",
            "MiB",
            merged(
                [
                    column(f"10 M chain, {count}", EPOCHAL, "chain", count, 10_000_000)
                    for count in [1, threads]
                ]
            ),
        ),
        "budget": Table("Milliseconds for 4,000 temporaries of 1 MiB", "ms", temporaries),
        "budget-memory": Table("Their peak resident MiB", "MiB", temporaries),
        "workers": Table("Steals / wakes / sleeps per 1000 tasks (ns per task)", "counts", workers),
        "cholesky": Table(
            f"Cholesky at size 4096 on {threads} threads: GFLOP/s by tile",
            "GFLOP/s",
            cholesky(threads),
        ),
    }
