"""The process that runs the jobs. It lasts from run to run, and can be killed at any time."""

import gc
import logging
import multiprocessing
import os
import shutil
import signal
import threading
import traceback
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from calibrate._core import progress
from calibrate._core.errors import InputError
from calibrate._core.notices import log
from calibrate.api import drafts
from calibrate.app.confinement import keep_arviz_in_cache, keep_libraries_in
from calibrate.app.study_folder import STARTED, StudyFolder

FAULT_LOG = "fault.txt"
# How a run ends whose fit failed its diagnostics. The study's folder has the reasons.
FIT_FAILED = "fit_failed"
# Loaded while the user is still on the first screens.
_SLOW_IMPORTS = ("calibrate.forecast.scoring", "calibrate.report.review.page")


def work(connection: Connection, workspace: Path) -> None:
    """Runs each folder that it is sent, and sends back its progress and then how it ended."""
    # Ctrl-C reaches every process of the terminal, and is the server's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(200_000)
    keep_libraries_in(workspace)
    keep_arviz_in_cache()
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


def _run(folder: StudyFolder) -> str | None:
    """None, or why it failed."""
    try:
        study = drafts.study_of(folder.keys(STARTED), folder.path)
        assert study.table is not None
        afresh = not drafts.continues(study.model.name, study.table, folder.results)
        if afresh:
            copy = folder.new_folder("earlier-results")
            shutil.copytree(folder.results, copy, symlinks=True, dirs_exist_ok=True)
        fit = drafts.main_job(study, folder.results, afresh=afresh).fit
        if fit is not None and not fit.passed:
            return FIT_FAILED
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"{error.filename or 'A file'}: {error.strerror or error}; check the free space"
    except Exception as error:
        folder.inside(FAULT_LOG).write_text(traceback.format_exc(), encoding="utf-8")
        return (
            f"The program met a fault of its own ({type(error).__name__}); the details, for "
            f"whoever looks after it, are in {folder.path / FAULT_LOG}"
        )
    return None


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
