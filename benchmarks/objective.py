"""The objective, computed here from each side's coefficients, so that neither side's own figure is trusted."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from app.compute.arrays import Floats
from benchmarks.data import Loss, Table
from benchmarks.service import Json, Service


def terms(table: Table) -> list[str]:
    levels = [f"c{j}=level{code}" for j, codes in enumerate(table.codes) for code in range(codes.max() + 1)]
    return ["(intercept)", *(f"x{j}" for j in range(len(table.x))), *levels]


def our_coefficients(service: Service, model: Json, table: Table, at_lambda: float) -> Floats:
    """Class by class, in the order of `terms`. They come from our path if the peer chose another lambda than we did."""
    if np.isclose(model["fit"]["lambda"] or 0, at_lambda, rtol=1e-9, atol=0):
        by_class: dict[Any, dict[str, float]] = {}
        for entry in model["coefficients"]:
            by_class.setdefault(entry["class"], {})[entry["term"]] = entry["estimate"]
        vectors = [by_class[label] for label in sorted(by_class)]
    else:
        path = service.get(f"/models/{model['id']}/path")
        step = int(np.argmin(np.abs(np.array(path["lambdas"]) - at_lambda)))
        vectors = [dict(zip(path["terms"], path["coefficients"][step], strict=True))]
        vectors[0]["(intercept)"] = path["intercepts"][step][0]
    return np.array([vector.get(term, 0) for vector in vectors for term in terms(table)])


def objective(table: Table, loss: Loss, coefficients: Floats, penalty: float, l1_ratio: float) -> float:
    b = coefficients.reshape(-1, len(terms(table)))
    start = 1 + len(table.x)
    z = b[:, :1] + b[:, 1:start] @ table.x
    for codes in table.codes:
        z += b[:, start + codes]
        start += codes.max() + 1
    size = l1_ratio * np.abs(b[:, 1:]).sum() + (1 - l1_ratio) / 2 * np.square(b[:, 1:]).sum()
    return float(_row_losses(loss, table.y, z).mean() + penalty * size)


def _row_losses(loss: Loss, y: Floats, z: Floats) -> Floats:
    match loss:
        case "squared":
            return (y - z) ** 2 / 2
        case "quantile":
            return np.abs(y - z) / 2
        case "logistic":
            return np.logaddexp(0, z) - y * z
        case "multinomial":
            return logsumexp(z, axis=0) - z[y.astype(int), np.arange(len(y))]
