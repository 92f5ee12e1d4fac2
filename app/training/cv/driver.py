"""The one driver of the folds. Tuning, the final fits, leave-one-out and the analyses all fit through it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from app.compute.arrays import Ints
from app.features.frame import Source
from app.progress import Tick, no_tick, part_of
from app.training.candidate import Candidate
from app.training.cv.experiment import Experiment
from app.training.data.designs import read_designs
from app.training.data.folds import FINAL, FitId, Round
from app.training.lambdas import Lambdas, stated_lambdas
from app.training.models.fitter import Fitter, FoldFit
from app.training.models.kinds import kind_of
from app.training.models.words.fitter import WordsFitter
from app.training.models.words.terms import word_terms


class FoldDriver:
    """Makes one candidate's fits, a shared design at a time, so that only one design need be in memory."""

    def __init__(
        self, experiment: Experiment, candidate: Candidate, source: Source, lambdas: Lambdas | None = None
    ) -> None:
        self.experiment = experiment
        self.candidate = candidate
        self._source = source
        self._lambdas = lambdas or stated_lambdas(candidate.spec)
        self._kept: Fitter | None = None

    @property
    def lambdas(self) -> Lambdas:
        """A path that depends on the data comes from the final fit's rows, and every fold follows it."""
        return self._lambdas or next(self._fitters(self.experiment.scheme.rounds([FINAL]))).lambdas

    def scored_by(self, experiment: Experiment) -> "FoldDriver":
        """With the fits that it has kept, for an experiment that differs only in the rows that it scores."""
        driver = FoldDriver(experiment, self.candidate, self._source, self._lambdas)
        driver._kept = self._kept
        return driver

    def fit_paths(
        self, rounds: Iterable[Round], tick: Tick = no_tick, n_fits: int = 1, points: Ints | None = None
    ) -> Iterator[Fitter]:
        """Fits at every lambda, or at some `points` more of the same rounds. `tick` counts towards `n_fits`."""
        done = 0.0
        fitters = [self._kept] if self._kept and points is not None else self._fitters(rounds)
        for number, fitter in enumerate(fitters):
            share = min(len(set(fitter.shared.fits)) / n_fits, 1 - done)
            fitter.fit_paths(np.arange(len(fitter.lambdas)) if points is None else points, part_of(tick, done, share))
            yield fitter
            done += share
            # If one design served every fit, `fitters_for` need neither read nor solve again.
            self._kept = fitter if number == 0 else None

    def fitters_for(self, wanted: Collection[FitId]) -> Iterator[Fitter]:
        """The one that has the final fit comes first. What tuning has read is not read again."""
        kept = self._kept
        if kept is None:
            return self._fitters(self.experiment.scheme.rounds(wanted))
        others = self._fitters(self.experiment.scheme.rounds(set(wanted) - set(kept.shared.fits)))
        return chain(others, [kept]) if kept.shared.final is None else chain([kept], others)

    def fit_folds(
        self, wanted: Mapping[FitId, Collection[int]], tick: Tick = no_tick, fitters: Iterable[Fitter] | None = None
    ) -> Iterator[tuple[Fitter, list[FoldFit]]]:
        """Fits each fold at the points that it is wanted at. `fitters` is from `fitters_for`, if already begun."""
        total = sum(map(len, wanted.values()))
        done = 0
        for fitter in fitters or self.fitters_for(wanted):
            points = {index: wanted.get(fit, ()) for index, fit in enumerate(fitter.shared.fits) if fit != FINAL}
            fits = []
            for point in sorted(set(chain.from_iterable(points.values()))):
                indices = [index for index in points if point in points[index]]
                fits += fitter.fit_point(indices, point, part_of(tick, done / total, len(indices) / total))
                done += len(indices)
            yield fitter, sorted(fits, key=lambda fit: fit.index)

    def _fitters(self, rounds: Iterable[Round]) -> Iterator[Fitter]:
        observed = self.experiment.observed
        kind = kind_of(self.candidate.spec)
        for round_ in rounds:
            for shared in read_designs(self.candidate, round_, observed, self._source):
                fitter = kind.fitter(shared, observed, self._lambdas)
                if word_terms(self.candidate.layout):
                    fitter = WordsFitter(fitter, kind)
                self._lambdas = fitter.lambdas
                yield fitter
