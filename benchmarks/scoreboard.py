"""What every benchmark shares: figures beside their bars, and timed processes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
CALIBRATE = (sys.executable, "-m", "calibrate")


class Scoreboard:
    def __init__(self) -> None:
        self.misses = 0

    def at_least(self, what: str, figure: float, bar: float, detail: str = "") -> None:
        self._record(what, f"{figure:.3g}, at least {bar:g}", figure >= bar, detail)

    def at_most(self, what: str, figure: float, bar: float, detail: str = "") -> None:
        self._record(what, f"{figure:.3g}, at most {bar:g}", figure <= bar, detail)

    def _record(self, what: str, figures: str, met: bool, detail: str) -> None:
        if not met:
            self.misses += 1
        line = f"{'ok  ' if met else 'MISS'} {what}: {figures}"
        print(f"{line} ({detail})" if detail else line, flush=True)


def run_parts(parts: dict[str, Callable[[Scoreboard], None]]) -> None:
    """Runs the parts named on the command line, or all, and exits with 1 on a miss."""
    board = Scoreboard()
    for name in sys.argv[1:] or parts:
        parts[name](board)
    sys.exit(board.misses > 0)


def fastest(work: Callable[[], object], repeats: int = 3) -> float:
    """The least of a few timings, which is the one least disturbed by other work."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def in_turns(*works: Callable[[], object], repeats: int = 5) -> list[float]:
    """The least time of each. They take turns, so that a slow spell falls on all alike."""
    rounds = [[fastest(work, 1) for work in works] for _ in range(repeats)]
    return [min(seconds) for seconds in zip(*rounds, strict=True)]


def on_cores(count: int, work: Callable[[], object]) -> None:
    """Confines every thread of this process to that many cores while it works."""
    usual = os.sched_getaffinity(0)

    def confine(cores: Iterable[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)

    confine(sorted(usual)[:count])
    try:
        work()
    finally:
        confine(usual)


@dataclass(frozen=True)
class Process:
    seconds: float
    gigabytes: float
    output: str


def timed_process(command: Sequence[object], cores: int = 2, **environment: str) -> Process:
    """Runs a command on that many cores. It must succeed."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    began = time.perf_counter()
    with subprocess.Popen(
        ["taskset", "-c", ",".join(map(str, allowed)), *map(str, command)],
        cwd=ROOT,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed:\n{output[-2000:]}")
    return Process(time.perf_counter() - began, usage.ru_maxrss / 1e6, output)
