"""A fit as the public functions return it, which can be saved."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from calibrate.api import folders
from calibrate.forecast import fit as engine


@dataclass(frozen=True, eq=False, repr=False)
class Fit(engine.Fit):
    """The posterior of a study, with its scores against the baseline forecasts.

    Attributes
    ----------
    study : Study
        What was fitted.
    passed : bool
        Whether it met its diagnostics. One that did not gives no forecast or advice.
    notices : tuple of Notice
        The notes and caveats on the data and on the sampling.
    parameters : DataFrame
        Each parameter's posterior summary, as in `parameters.csv`.
    idata : DataTree
        The draws, as in `posterior.nc`, with each vector both whole and by element. `to_arviz()`
        gives them as the installed ArviZ takes them.
    pymc_model : pymc.Model
        The model whose posterior this is, for PyMC's own functions.
    """

    @classmethod
    def of(cls, fit: engine.Fit) -> Self:
        return cls(fit.posterior, fit.baselines)

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Writes the fit to a results folder, which `load` and the commands open.

        Parameters
        ----------
        folder : path
            Where to write.
        force : bool
            Whether to replace the results of another study there.

        Returns
        -------
        Path
            The folder. A fit that failed replaces no results, and goes into a folder inside theirs.

        Examples
        --------
        >>> again = calibrate.load(fit.save("saved")).fit
        """
        saved = folders.write(
            self.study,
            folder,
            force,
            lambda empty: replace(empty, fit=self),
            fitted=True,
            report=False,
        )
        assert saved.folder is not None
        return saved.folder
