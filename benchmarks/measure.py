"""Timing and tables, for all the benchmarks. Times are in seconds."""

import argparse
import gc
import math
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from timeit import Timer


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--quick", action="store_true", help="a small size, to see that it runs")
    return arguments


def elapsed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def side_by_side(
    *actions: Callable[[], object],
    rounds: int,
    calls: int = 1,
    between: Callable[[], object] = lambda: None,
) -> list[float]:
    """Each action's median time for a call. They take turns, so that noise falls on all alike."""

    def start_turn() -> None:
        between()
        gc.enable()  # timeit turns it off

    timers = [Timer(action, setup=start_turn) for action in actions]
    times = [[timer.timeit(calls) / calls for timer in timers] for _ in range(rounds)]
    return [median(each) for each in zip(*times, strict=True)]


def process(*command: str) -> Callable[[], object]:
    """An action that runs a command to its end."""
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def percentile(values: Iterable[float], percent: float) -> float:
    ordered = sorted(values)
    return ordered[max(math.ceil(len(ordered) * percent / 100), 1) - 1]


def duration(seconds: float) -> str:
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if abs(seconds) < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, with aligned columns."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print(f"| {' | '.join(map(str.ljust, line, widths))} |")
    print(flush=True)
