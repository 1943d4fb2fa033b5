"""The queue of runs, and the worker process that takes them one at a time and can be killed."""

import gc
import logging
import multiprocessing
import os
import queue
import signal
import threading
import time
import traceback
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Literal

from calibrate._core import progress
from calibrate._core.errors import FailedFit, InputError
from calibrate._core.files import cache_folder
from calibrate._core.notices import Question, log
from calibrate.api import drafts
from calibrate.app.study_folder import STARTED, StudyFolder
from calibrate.app.workspace import keep_libraries_in

State = Literal[
    "waiting", "running", "finished", "fit_failed", "failed", "cancelled", "interrupted"
]
_DIED = InputError("The calculation was stopped from outside, perhaps for lack of memory")
FAULT_LOG = "fault.txt"
# Loaded while the user is still on the first screens.
_SLOW_IMPORTS = ("calibrate.forecast.fit", "calibrate.reporting.screens")


@dataclass
class Run:
    """The latest run of one study."""

    study: StudyFolder
    state: State = "waiting"
    # The job's stage, and the number of its steps that have begun. Each step has a progress bar.
    stage: str = ""
    steps: int = 0
    # The label of the bar under way, and how far it has come.
    bar: str | None = None
    share: float | None = None
    failure: InputError | None = None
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

    def is_running(self, study: StudyFolder) -> bool:
        return bool((run := self.latest(study)) and run.is_active)

    def start(self, study: StudyFolder) -> bool:
        """False, and nothing more, if the study has a run under way."""
        with self._lock:
            if self.is_running(study):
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
                process = context.Process(target=_work, args=(theirs, self._workspace), daemon=True)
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

    def _end(self, run: Run, failure: InputError | None) -> None:
        try:
            # A kill may come just after the results were saved.
            finished = failure is None or not run.study.settle_run()
            run.study.end_run(finished=finished)
        except OSError as error:
            finished, failure = False, disk_error(error)
        run.failure = failure
        if finished:
            run.state = "finished"
        elif isinstance(failure, FailedFit):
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


def _followed(run: Run, connection: Connection) -> InputError | None:
    """Sends the run to the worker and follows it to its end. Returns why it failed, if it did."""
    connection.send(run.study.path)
    while True:
        match connection.recv():
            case ("stage", name):
                run.stage = name
                run.steps = 0
                run.bar = run.share = None
            case ("bar", label, done, total) if done < total:
                if label != run.bar:
                    run.steps += 1
                run.bar = label
                run.share = done / total or None
            case ("bar", *_):
                run.bar = run.share = None
            case ("ended", InputError() | None as failure):
                return failure


def _work(connection: Connection, workspace: Path) -> None:
    """The worker runs each folder that it is sent, and sends its progress and how it ended."""
    # Ctrl-C reaches every process of the terminal, and is the server's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(200_000)
    keep_libraries_in(workspace)
    # For ArviZ. A browser that the server opens would obey it too, so only the worker sets it.
    os.environ.setdefault("XDG_CACHE_HOME", str(cache_folder().absolute() / "libraries"))
    # The pages repeat every warning.
    log.addHandler(logging.NullHandler())
    for name in _SLOW_IMPORTS:
        import_module(name)
    sending = threading.Lock()

    def send(*message: object) -> None:
        with sending:
            connection.send(message)

    with progress.reported_to(lambda name: send("stage", name), lambda *bar: send("bar", *bar)):
        while True:
            try:
                folder = connection.recv()
            except EOFError:
                return
            send("ended", _run(StudyFolder(folder)))


def _run(folder: StudyFolder) -> InputError | None:
    """None, or why it failed."""
    try:
        study = drafts.study_of(folder.keys(STARTED), folder.path)
        fit = drafts.main_job(study, folder.results).fit
        if fit is not None and not fit.passed:
            return FailedFit("The fit failed its diagnostics")
    except Question as question:
        # Only the Data screen shows a question's quotes, and its answers.
        return InputError(f"{question.notice.placed} Settle that under Data")
    except InputError as error:
        return error
    except OSError as error:
        return disk_error(error)
    except Exception as error:
        folder.inside(FAULT_LOG).write_text(traceback.format_exc(), encoding="utf-8")
        return InputError(
            f"The program met a fault of its own ({type(error).__name__}); the details, for "
            f"whoever looks after it, are in {folder.path / FAULT_LOG}"
        )
    return None


def disk_error(error: OSError) -> InputError:
    return InputError(
        f"{error.filename or 'A file'}: {error.strerror or error}; check the free space, and close "
        "the file in other programs"
    )


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
