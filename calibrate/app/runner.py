"""The queue of runs, which go one at a time to the worker process."""

import multiprocessing
import queue
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Literal

from calibrate.app import worker
from calibrate.app.study_folder import StudyFolder

State = Literal[
    "waiting", "running", "finished", "fit_failed", "failed", "cancelled", "interrupted"
]
_DIED = "The calculation was stopped from outside, perhaps for lack of memory"


@dataclass
class Run:
    """The latest run of one study."""

    study: StudyFolder
    state: State = "waiting"
    # The job's stage, and the piece of work in it that reports its steps.
    stage: str = ""
    task: str = ""
    share: float | None = None
    # How often each piece of work has begun. A hard fit is sampled more than once.
    rounds: Counter[str] = field(default_factory=Counter)
    failure: str = ""
    began: float = field(default_factory=time.monotonic)
    cancelling: bool = False
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")


class Runner:
    """Cancelling kills the worker, which is safe because a results folder changes atomically."""

    def __init__(self, workspace: Path) -> None:
        self._workspace, self._lock = workspace, threading.RLock()
        self._runs: dict[Path, Run] = {}
        self._queue: queue.SimpleQueue[Run | None] = queue.SimpleQueue()
        self._worker: tuple[BaseProcess, Connection] | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._attend, daemon=True)
        self._thread.start()

    def latest(self, study: StudyFolder) -> Run | None:
        """The run since the page started or, failing that, one that a restart cut short."""
        with self._lock:
            if run := self._runs.get(study.path):
                return run
            return Run(study, "interrupted") if study.settle_run() else None

    def start(self, study: StudyFolder) -> bool:
        """False, and nothing more, if the study has a run under way."""
        with self._lock:
            if (run := self.latest(study)) and run.is_active:
                return False
            study.begin_run()
            self._runs[study.path] = run = Run(study)
            self._queue.put(run)
            return True

    def cancel(self, study: StudyFolder) -> None:
        """Returns once the run has stopped."""
        with self._lock:
            if (run := self._runs.get(study.path)) is None or not run.is_active:
                return
            run.cancelling = True
            if run.state == "waiting":
                self._end(run, _DIED)
            elif self._worker:
                self._worker[0].kill()
        run.ended.wait()

    def forget(self, study: StudyFolder) -> None:
        self.cancel(study)
        with self._lock:
            self._runs.pop(study.path, None)

    def warm_up(self) -> Connection:
        """Starts the worker, unless it is alive."""
        with self._lock:
            if self._worker is None or not self._worker[0].is_alive():
                self._stop_worker()
                context = multiprocessing.get_context("spawn")
                ours, theirs = context.Pipe()
                process = context.Process(
                    target=worker.work, args=(theirs, self._workspace), daemon=True
                )
                process.start()
                theirs.close()
                self._worker = process, ours
            return self._worker[1]

    def close(self) -> None:
        """Leaves a run under way as a restart would."""
        with self._lock:
            self._closed = True
            if self._worker:
                self._worker[0].kill()
        self._queue.put(None)
        self._thread.join()
        self._stop_worker()

    def _attend(self) -> None:
        while run := self._queue.get():
            try:
                with self._lock:
                    if self._closed or not run.is_active:
                        continue
                    connection = self.warm_up()
                    run.state, run.began = "running", time.monotonic()
                failure, died = _followed(run, connection), False
            except (EOFError, OSError):
                failure, died = _DIED, True
            with self._lock:
                if self._closed:
                    return
                if died or run.cancelling:
                    self._stop_worker()
                self._end(run, failure)
                if run.cancelling:
                    self.warm_up()

    def _end(self, run: Run, failure: str | None) -> None:
        try:
            # A kill may come just after the results were saved.
            finished = failure is None or not run.study.settle_run()
            run.study.end_run(finished=finished)
        except OSError as error:
            finished, failure = False, f"{error.filename}: {error.strerror}"
        run.failure = failure or ""
        if finished:
            run.state = "finished"
        elif failure == worker.FIT_FAILED:
            run.state = "fit_failed"
        else:
            run.state = "cancelled" if run.cancelling else "failed"
        run.ended.set()

    def _stop_worker(self) -> None:
        if self._worker:
            (process, connection), self._worker = self._worker, None
            process.kill()
            process.join()
            connection.close()


def _followed(run: Run, connection: Connection) -> str | None:
    """Sends the run to the worker and follows it to its end. Returns why it failed, if it did."""
    connection.send(run.study.path)
    while True:
        match connection.recv():
            case ("stage", name):
                run.stage, run.task, run.share = name, "", None
            case ("bar", label, done, total):
                run.rounds[label] += run.stage == "fit" and run.task != label and done < total
                run.task, run.share = (label, done / total or None) if done < total else ("", None)
            case ("ended", failure):
                return None if failure is None else str(failure)
