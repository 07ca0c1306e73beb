"""Turns samples into Markdown tables and the efficiency chart."""

import math
from pathlib import Path
from statistics import median

from cases import Run, Table

Samples = dict[Run, list[dict[str, float]]]
Curve = list[tuple[float, float]]


def middle(samples: Samples, run: Run, key: str = "seconds") -> float:
    return median(sample[key] for sample in samples[run])


def cell(samples: Samples, run: Run, unit: str) -> str:
    if not samples[run]:
        return "timed out"
    seconds = middle(samples, run)
    nanoseconds = 1e9 * seconds / run.operations()
    if unit == "counts":
        counts = [
            1000 * middle(samples, run, key) / run.operations()
            for key in ("steals", "wakes", "sleeps")
        ]
        return " / ".join(f"{count:.2f}" for count in counts) + f" ({nanoseconds:.0f})"
    if unit == "MiB":
        return f"{max(sample['peak_kib'] for sample in samples[run]) / 1024:.1f}"
    value = {"ns": nanoseconds, "ms": 1000 * seconds, "GFLOP/s": run.size**3 / 3e9 / seconds}[unit]
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}"


def curves(samples: Samples, table: Table) -> dict[str, Curve]:
    """For each program: a task's serial microseconds, and the efficiency there."""
    result: dict[str, Curve] = {}
    for (row, _), run in table.cells.items():
        if samples.get(run):
            serial = middle(samples, run.reference())
            point = (1e6 * serial / run.size, serial / run.threads / middle(samples, run))
            result.setdefault(row, []).append(point)
    return result


def first_reaching(curve: Curve, goal: float) -> str:
    if curve[0][1] >= goal:
        return f"under {curve[0][0]:.2f}"
    for (short, low), (long, high) in zip(curve, curve[1:]):
        if high >= goal:
            return f"{short * math.pow(long / short, (goal - low) / (high - low)):.2f}"
    return f"over {curve[-1][0]:.0f}"


def markdown(samples: Samples, table: Table) -> str:
    if table.unit == "efficiency":
        texts = {
            (row, f"{goal:.0%}"): first_reaching(curve, goal)
            for row, curve in curves(samples, table).items()
            for goal in (0.5, 0.8)
        }
    elif table.unit == "share":
        texts = {
            (row, f"{1000 * time:.0f} ns"): f"{share:.0%}"
            for row, curve in curves(samples, table).items()
            for time, share in curve
        }
    else:
        texts = {
            key: cell(samples, run, table.unit)
            for key, run in table.cells.items()
            if run in samples
        }
    rows, columns = (list(dict.fromkeys(key[side] for key in texts)) for side in (0, 1))
    lines = [["", *columns], ["---", *["--:"] * len(columns)]]
    lines += [[row, *(texts.get((row, column), "") for column in columns)] for row in rows]
    return f"{table.title}:\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def draw_efficiency(samples: Samples, table: Table, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves(samples, table).items():
        width = 2.5 if name.startswith("Epochal") else 1
        axes.plot(
            [time for time, _ in curve],
            [100 * share for _, share in curve],
            label=name,
            linewidth=width,
        )
    axes.axhline(50, color="grey", linewidth=0.5, linestyle=":")
    axes.set(
        xscale="log",
        xlabel="serial time of one stencil task (µs)",
        ylabel="efficiency (%)",
        ylim=(0, 105),
    )
    figure.legend(loc="outside right center", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
