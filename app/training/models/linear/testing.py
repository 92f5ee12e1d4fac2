"""How a final linear fit's errors are estimated, and the test of each feature as a whole."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from app.compute.arrays import Floats, Ints
from app.compute.collinearity import dependence
from app.compute.inference.coefficients import Inference
from app.compute.inference.covariance import Method
from app.compute.inference.support import corrected_p_value, misleads
from app.compute.inference.wald import Wald, wald_test
from app.compute.metrics.summary import plain
from app.compute.problem import Problem
from app.compute.solution import Path
from app.errors import Invalid
from app.spec.results import JointTest
from app.training.data.designs import SharedDesign
from app.training.models.fitter import Fitter

InferBy = Callable[[Method], Inference | None]

_CLEARLY_LARGER = 1.15
_BY_CHANCE = 0.05
_OVERLAP = 4
"""With m clusters to each of q + 1 levels, one coefficient has 2(m - 1) degrees of freedom, all (q + 1)(m - 1)/2."""


def chosen_inference(fitter: Fitter, infer_by: InferBy) -> tuple[Method, Inference | None]:
    method = _covariance_method(fitter)
    inference = infer_by(method)
    if inference and method.quasi and fitter.spec.inference.dispersion == "auto":
        # One dispersion will not do where the variance grows faster than the mean, as it does for most amounts.
        robust = replace(method, kind="hc1")
        sandwich = infer_by(robust)
        if understated(inference, sandwich, _CLEARLY_LARGER, _BY_CHANCE).any():
            return robust, sandwich
    return method, inference


@np.errstate(all="ignore")
def understated(classical: Inference, sandwich: Inference | None, factor: float, chance: float) -> Floats:
    """(P,): the sandwich's errors over the classical ones, where that exceeds `factor` beyond `chance`; else 0."""
    if sandwich is None or not sandwich.supports:
        return np.zeros(classical.std_error.shape[1])
    ratios = np.fmax.reduce(sandwich.std_error / classical.std_error)
    df = sandwich.supports[0].df
    return np.where((ratios > factor) & (chdtrc(df, df * ratios**2) * len(ratios) < chance), ratios, 0)


def _covariance_method(fitter: Fitter) -> Method:
    spec = fitter.spec
    observed = fitter.observed
    clusters = []
    for name, codes in zip(spec.inference.clusters, observed.clusters, strict=False):
        clusters.append(training_groups(fitter, codes))
        if clusters[-1].max() < 1:
            detail = f"The training rows all have one value of {name!r}, and clustered errors need two or more."
            raise Invalid("invalid_value", detail, field="inference.cluster")
    return Method(spec.inference.covariance, clusters, spec.quasi)


def training_groups(fitter: Fitter, codes: Ints) -> Ints:
    """Renumbered, since only the groups that have a training row of some weight count."""
    rows = fitter.shared.cells.rows_in(fitter.shared.folds[-1].train)
    if (weights := fitter.observed.response.weights) is not None:
        rows = rows & (weights > 0)
    # A row of no known group is held out by no fold, and such rows are taken together.
    codes = codes + 1
    present = np.bincount(codes[rows], minlength=codes.max() + 1) > 0
    return np.where(rows, np.cumsum(present, dtype=np.int32)[codes] - 1, -1)


def joint_tests(problem: Problem, path: Path, inference: Inference, shared: SharedDesign) -> list[JointTest] | None:
    """`problem` and `path` hold the final fit alone."""
    if inference.joint is None:
        return None
    b = path.coefficients[0, 0]
    b = b[1:] - b[0] if problem.loss.link == "softmax" else b
    found = dependence(problem, 0)
    ends = np.cumsum([1, *shared.widths[-1]])
    tests = []
    for entry, terms in shared.candidate.layout.entries.items():
        columns = np.concatenate([np.arange(ends[term], ends[term + 1]) for term in terms])
        if len(columns) * len(b) == 1 and np.isfinite(inference.statistic[-1, columns[0]]):
            # Its coefficient's own test is the same, which spares a wide model a product for each column.
            wald = Wald(1, inference.statistic[-1, columns[0]] ** 2, inference.p_value[-1, columns[0]])
        else:
            wald = wald_test(columns, b, found, inference.joint.whitened, inference.df)
            wald = _corrected(wald, columns, inference)
        tests.append(JointTest(term=entry, **plain(wald._asdict())))
    return tests


def overall_test(problem: Problem, path: Path, inference: Inference, width: int) -> dict[str, float | None]:
    """Least squares' F test of all the features, by the sandwich. `width` counts the columns with the constant."""
    wald = Wald(0, np.nan, np.nan)
    if inference.joint:
        columns = np.arange(1, width)
        found = dependence(problem, 0)
        wald = wald_test(columns, path.coefficients[0, 0], found, inference.joint.whitened, inference.df)
        wald = _corrected(wald, columns, inference)
    return {"f_statistic": wald.statistic, "f_p_value": wald.p_value}


def _corrected(wald: Wald, columns: Ints, inference: Inference) -> Wald:
    """The more coefficients are tested at once, the more clusters it takes for the usual test to hold its level."""
    columns = columns[np.isfinite(inference.std_error[-1, columns])]
    if np.isnan(wald.statistic) or not len(columns):
        return wald
    f = wald.statistic / wald.df if np.isinf(inference.df) else wald.statistic
    for support in inference.supports:
        bias = support.bias[columns].mean()
        # Where the coefficients rest on different clusters, together they rest on more than each does.
        df = min(max((wald.df + 1) / _OVERLAP, 1) / np.mean(1 / support.df[columns]), inference.df)
        if df <= wald.df - 1:
            return Wald(wald.df, np.nan, np.nan)
        if misleads(bias, df, inference.df, wald.df):
            wald = wald._replace(p_value=float(np.maximum(wald.p_value, corrected_p_value(f, bias, df, wald.df))))
    return wald
