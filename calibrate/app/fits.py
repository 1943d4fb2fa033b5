"""The fits that are held in memory, so that trying something needs no refit and no reading."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from calibrate._core.errors import InputError
from calibrate.api import functions
from calibrate.app.study_folder import StudyFolder

if TYPE_CHECKING:
    from calibrate.api.what_if import WhatIf


class Fits:
    """One request at a time works on them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._load = lru_cache(maxsize=2)(_load)

    @contextmanager
    def of(self, study: StudyFolder) -> Iterator[WhatIf]:
        """The study's latest fit, as planned."""
        if (ran_at := study.ran_at) is None:
            raise InputError("There is nothing to try yet; run the study first")
        with self._lock:
            yield self._load(study.results, ran_at)

    def prepare(self, study: StudyFolder) -> None:
        """Loads the fit and runs it once while the user reads the review."""

        def work() -> None:
            # A fault is reported when the user asks for the fit.
            with suppress(InputError, OSError), self.of(study) as planned:
                _ = planned.summary(None), planned.ranking
                # The first programme that is switched on has its code compiled.
                first = [each.name for each in planned.fit.problem.actions[:1]]
                planned.under(None, first).summary(None)

        threading.Thread(target=work, daemon=True).start()


def _load(results: Path, _ran_at: object) -> WhatIf:
    from calibrate.api.what_if import WhatIf

    return WhatIf.of(functions.as_fit(functions.load(results)))
