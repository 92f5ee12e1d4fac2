"""The Python peers, run in their own environment. benchmarks/peer.py describes the exchange."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

Answer = tuple[float, Any, Any]
"""The lambda, the intercepts and the coefficients."""
Prepared = tuple[Callable[[], Any], Callable[[Any], Answer]]
"""The fit, which is timed, and what turns its result into an answer."""


@dataclass(frozen=True)
class Task:
    x: np.ndarray
    codes: np.ndarray
    y: np.ndarray
    lambdas: np.ndarray
    loss: str
    l1_ratio: float
    folds: int

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        fold = np.arange(len(self.y)) % self.folds
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(self.folds)]


def glum(task: Task) -> Prepared:
    import pandas as pd
    from glum import GeneralizedLinearRegressor

    x = task.x
    if len(task.codes):
        x = pd.DataFrame(x).add_prefix("x").assign(**{f"c{j}": pd.Categorical(c) for j, c in enumerate(task.codes)})
    family = {"squared": "normal", "logistic": "binomial"}[task.loss]
    penalty = task.lambdas[0]

    def fit() -> Any:
        model = GeneralizedLinearRegressor(family=family, alpha=penalty, l1_ratio=task.l1_ratio, robust=False)
        return model.fit(x, task.y, store_covariance_matrix=not penalty)

    return fit, lambda model: (penalty, model.intercept_, model.coef_)


def ols(task: Task) -> Prepared:
    from statsmodels.api import OLS, add_constant

    x = add_constant(task.x)

    def fit() -> Any:
        model = OLS(task.y, x).fit()
        return model.params, model.bse

    return fit, lambda model: (0, model[0][0], model[0][1:])


def clustered_ols(task: Task) -> Prepared:
    """Its answer is the standard errors."""
    from statsmodels.api import OLS, add_constant

    x = add_constant(task.x)

    def fit() -> Any:
        return OLS(task.y, x).fit(cov_type="cluster", cov_kwds={"groups": task.codes[0]}).bse

    return fit, lambda errors: (0, errors[0], errors[1:])


def quant_reg(task: Task) -> Prepared:
    from statsmodels.api import QuantReg, add_constant

    x = add_constant(task.x)
    return lambda: QuantReg(task.y, x).fit(q=0.5), lambda model: (0, model.params[0], model.params[1:])


def lasso_cv(task: Task) -> Prepared:
    from sklearn.linear_model import LassoCV

    model = LassoCV(alphas=task.lambdas, cv=task.splits())
    return lambda: model.fit(task.x, task.y), lambda model: (model.alpha_, model.intercept_, model.coef_)


def nested_ridge_cv(task: Task) -> Prepared:
    """RidgeCV tunes by its leave-one-out formula, which is many times faster than its five inner folds."""
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import cross_val_score

    splits = task.splits()
    n = len(task.y)
    inner = RidgeCV(alphas=task.lambdas * len(splits[0][0]))
    final = RidgeCV(alphas=task.lambdas * n).fit(task.x, task.y)
    answer = final.alpha_ / n, final.intercept_, final.coef_
    return lambda: cross_val_score(inner, task.x, task.y, cv=splits), lambda _: answer


def lbfgs(task: Task) -> Prepared:
    from sklearn.linear_model import LogisticRegression

    x = np.ascontiguousarray(task.x)
    penalty = task.lambdas[0]
    model = LogisticRegression(C=1 / (penalty * len(x)), max_iter=10_000)
    return lambda: model.fit(x, task.y), lambda model: (penalty, model.intercept_, model.coef_)


def adelie(task: Task) -> Prepared:
    """Its `cv_grpnet` takes neither folds nor lambdas, so the folds are looped over here, by weight."""
    import adelie as ad

    splits = task.splits()
    n = len(task.y)

    def path(rows: np.ndarray, lambdas: np.ndarray) -> Any:
        weights = np.bincount(rows, minlength=n) / len(rows)
        glm = ad.glm.binomial(task.y, weights=weights)
        return ad.grpnet(task.x, glm, alpha=task.l1_ratio, lmda_path=lambdas, early_exit=False, progress_bar=False)

    def fit() -> Any:
        losses = np.zeros(len(task.lambdas))
        for train, test in splits:
            state = path(train, task.lambdas)
            z = task.x[test] @ state.betas.toarray().T + state.intercepts
            losses += (np.logaddexp(0, z) - task.y[test, None] * z).sum(axis=0)
        return path(np.arange(n), task.lambdas[: losses.argmin() + 1])

    return fit, lambda state: (state.lmdas[-1], state.intercepts[-1], state.betas.toarray()[-1])


PEERS = {
    "glum": ("glum", glum),
    "OLS": ("statsmodels", ols),
    "clustered OLS": ("statsmodels", clustered_ols),
    "QuantReg": ("statsmodels", quant_reg),
    "LassoCV": ("scikit-learn", lasso_cv),
    "RidgeCV": ("scikit-learn", nested_ridge_cv),
    "LogisticRegression": ("scikit-learn", lbfgs),
    "adelie": ("adelie", adelie),
}


def main(name: str, directory: str, loss: str, l1_ratio: str, folds: str) -> None:
    package, prepare = PEERS[name]
    try:
        versions = f"{package} {version(package)}; peers' numpy {np.__version__}"
    except PackageNotFoundError:
        sys.exit(3)
    x, y, lambdas = (np.fromfile(Path(directory, file)) for file in ("x", "y", "lambdas"))
    codes = np.fromfile(Path(directory, "codes"), np.int32).reshape(-1, len(y))
    fit, answer = prepare(Task(x.reshape(-1, len(y)).T, codes, y, lambdas, loss, float(l1_ratio), int(folds)))
    print(versions, flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        model = fit()
        seconds = time.perf_counter() - start
        chosen, intercepts, slopes = answer(model)
        print(seconds, chosen, *np.column_stack([np.atleast_1d(intercepts), np.atleast_2d(slopes)]).flat, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
