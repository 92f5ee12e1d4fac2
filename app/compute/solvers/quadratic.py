"""Minimises  b'Hb/2 - c'b + sum(l1 |b|) + sum(l2 b²)/2  for a positive semi-definite H.

Coordinate descent finds which coefficients are non-zero. It crawls when columns are correlated, so Newton steps on
those coefficients finish the job, from a Cholesky factor that is updated as they come and go.
"""

from typing import NamedTuple

import numpy as np

from app.compute.arrays import EPSILON, Floats, Ints
from app.compute.kernels import kernel, subroutine
from app.compute.penalties import soft_threshold

# A pivot this small beside its diagonal entry marks a column that depends on the earlier ones.
_DEPENDENT = 1e-13
_MAX_ROUNDS = 500


class _Quadratic(NamedTuple):
    hessian: Floats
    linear: Floats
    l1: Floats
    l2: Floats
    roots: Floats
    """Of H's diagonal."""


class _Factor(NamedTuple):
    """upper'upper is H + l2 on the first `size` of `members`."""

    upper: Floats
    members: Ints
    size: Ints
    """One entry, so that it can change."""
    l2: Floats


def minimise_quadratic(
    hessian: Floats, linear: Floats, l1: Floats, l2: Floats, start: Floats, tolerance: float
) -> Floats:
    """Stops when no optimality condition is violated by more than `tolerance`, or than rounding error.

    `l1` and `l2` have an entry for each coefficient. A coefficient whose diagonal entry of H is 0 stays 0.
    """
    return minimise_along_path(hessian, linear, l1[None], l2[None], start, tolerance)[0][0]


def minimise_along_path(
    hessian: Floats, linear: Floats, l1: Floats, l2: Floats, start: Floats, tolerance: float
) -> tuple[Floats, Ints]:
    """The minimiser for each row of `l1` and `l2`, each started from the one before, and the rounds that it took."""
    linear, l1, l2, start = (np.array(values, float, order="C") for values in (linear, l1, l2, start))
    return _follow(np.ascontiguousarray(hessian, float), linear, l1, l2, start, float(tolerance))


@kernel("(f8[:, ::1], f8[::1], f8[:, ::1], f8[:, ::1], f8[::1], f8)", reordered=True, in_python=False)
def _follow(
    hessian: Floats, linear: Floats, l1: Floats, l2: Floats, b: Floats, tolerance: float
) -> tuple[Floats, Ints]:
    count, size = l1.shape
    solutions = np.empty((count, size))
    rounds = np.zeros(count, np.int64)
    factor = _Factor(np.empty((size, size)), np.empty(size, np.int64), np.zeros(1, np.int64), np.zeros(size))
    roots = np.empty(size)
    for j in range(size):
        roots[j] = np.sqrt(max(hessian[j, j], 0.0))
        if roots[j] == 0:
            b[j] = 0
    # Along a path one factor serves every point. For a single point, sweep first for as long as a factor would take.
    first_sweeps = 0 if count > 1 else 2 + size // 12
    for point in range(count):
        quadratic = _Quadratic(hessian, linear, l1[point], l2[point], roots)
        rounds[point] = _minimise(quadratic, factor, b, tolerance, first_sweeps)
        for j in range(size):
            solutions[point, j] = b[j]
    return solutions, rounds


@subroutine(reordered=True)
def _minimise(quadratic: _Quadratic, factor: _Factor, b: Floats, tolerance: float, first_sweeps: int) -> int:
    residual = quadratic.linear.copy()  # c - Hb, the negative gradient, kept up to date as b moves.
    for j in range(len(b)):
        if b[j] != 0:
            _subtract(residual, b[j], quadratic.hessian[j])
    for done in range(first_sweeps + _MAX_ROUNDS):
        noise = 0.0
        for j in range(len(b)):
            noise += 4 * EPSILON * quadratic.roots[j] * abs(b[j])
        if _is_optimal(quadratic, b, residual, tolerance, noise):
            return done
        # On a path the old coefficients move first. A sweep before that lets in many that must leave again.
        if done or first_sweeps:
            _sweep(quadratic, b, residual, noise)
        if done >= first_sweeps:
            _match_factor(quadratic, factor, b)
            while _newton_step(quadratic, factor, b, residual, tolerance, noise):
                _match_factor(quadratic, factor, b)
    return first_sweeps + _MAX_ROUNDS


@subroutine(reordered=True)
def _is_optimal(quadratic: _Quadratic, b: Floats, residual: Floats, tolerance: float, noise: float) -> bool:
    _, linear, l1, l2, roots = quadratic
    for j in range(len(b)):
        violation = abs(residual[j]) - l1[j] if b[j] == 0 else abs(residual[j] - l2[j] * b[j] - np.sign(b[j]) * l1[j])
        if roots[j] > 0 and violation > max(tolerance, noise * roots[j] + 4 * EPSILON * abs(linear[j])):
            return False
    return True


@subroutine(reordered=True)
def _sweep(quadratic: _Quadratic, b: Floats, residual: Floats, noise: float) -> None:
    """One round of coordinate descent."""
    hessian, linear, l1, l2, roots = quadratic
    for j in range(len(b)):
        # Rounding error alone must not bring a coefficient in: a copy of an active column always sits at the edge.
        stays_out = b[j] == 0 and abs(residual[j]) - l1[j] <= noise * roots[j] + 4 * EPSILON * abs(linear[j])
        if roots[j] == 0 or stays_out:
            continue
        target = residual[j] + hessian[j, j] * b[j]
        value = soft_threshold(target, l1[j]) / (hessian[j, j] + l2[j])
        _subtract(residual, value - b[j], hessian[j])
        b[j] = value


@subroutine(reordered=True)
def _newton_step(
    quadratic: _Quadratic, factor: _Factor, b: Floats, residual: Floats, tolerance: float, noise: float
) -> bool:
    """Heads for the minimum at the present signs. True when a coefficient reached 0 on the way."""
    hessian, _, l1, l2, roots = quadratic
    upper = factor.upper
    size = factor.size[0]
    members = factor.members[:size]
    downhill = np.empty(size)
    for i, j in enumerate(members):
        downhill[i] = residual[j] - l2[j] * b[j] - np.sign(b[j]) * l1[j]

    # Forward substitution, then back.
    step = downhill.copy()
    for i, j in enumerate(members):
        # Along a dependent column the objective is linear: stay if it is flat, else go on until a sign changes.
        dependent = upper[i, i] ** 2 <= 2 * _DEPENDENT * hessian[j, j]
        flat = abs(step[i]) <= max(tolerance / 2, 16 * noise * roots[j])
        step[i] = 0.0 if dependent and flat else step[i] / upper[i, i]
        _subtract(step[i + 1 :], step[i], upper[i, i + 1 : size])
    for i in range(size - 1, -1, -1):
        step[i] = (step[i] - _dot(upper[i, i + 1 : size], step[i + 1 :])) / upper[i, i]

    # An exact line search, cut short where the first coefficient reaches 0.
    change = np.zeros(len(b))
    for i, j in enumerate(members):
        _subtract(change, -step[i], hessian[j])
    slope = _dot(downhill, step)
    curvature = 0.0
    for i, j in enumerate(members):
        curvature += step[i] * (change[j] + l2[j] * step[i])
    if not slope > 0:
        return False
    length = slope / max(curvature, slope / 2)
    blocker = -1
    for i, j in enumerate(members):
        if l1[j] > 0 and step[i] * b[j] < 0 and -b[j] / step[i] <= length:
            length = -b[j] / step[i]
            blocker = j
    for i, j in enumerate(members):
        b[j] = 0.0 if j == blocker else b[j] + length * step[i]
    _subtract(residual, length, change)
    return blocker >= 0


@subroutine(reordered=True)
def _match_factor(quadratic: _Quadratic, factor: _Factor, b: Floats) -> None:
    """Makes the non-zero coefficients the factor's members."""
    l2 = quadratic.l2
    # A factor made with a slightly different l2 still gives good steps.
    for j in range(len(b)):
        if abs(factor.l2[j] - l2[j]) > 0.3 * factor.l2[j]:
            factor.size[0] = 0
    present = np.zeros(len(b), np.bool_)
    for i in range(factor.size[0] - 1, -1, -1):
        if b[factor.members[i]] == 0:
            _remove(factor, i)
        else:
            present[factor.members[i]] = True
    if factor.size[0] == 0:
        for j in range(len(b)):
            factor.l2[j] = l2[j]
    for j in range(len(b)):
        if b[j] != 0 and not present[j]:
            _append(factor, quadratic.hessian[j], j)


@subroutine(reordered=True)
def _append(factor: _Factor, row: Floats, member: int) -> None:
    upper = factor.upper
    size = factor.size[0]
    column = np.empty(size)
    for i in range(size):
        column[i] = row[factor.members[i]]
    for i in range(size):
        column[i] /= upper[i, i]
        upper[i, size] = column[i]
        _subtract(column[i + 1 :], column[i], upper[i, i + 1 : size])
    pivot = row[member] + factor.l2[member] - _dot(column, column)
    upper[size, size] = np.sqrt(max(abs(pivot), _DEPENDENT * row[member]))
    factor.members[size] = member
    factor.size[0] += 1


@subroutine(reordered=True)
def _remove(factor: _Factor, position: int) -> None:
    """Deletes a column, and restores the triangle by Givens rotations."""
    upper = factor.upper
    size = factor.size[0] - 1
    for i in range(size + 1):
        for k in range(max(position, i - 1), size):
            upper[i, k] = upper[i, k + 1]
    for i in range(position, size):
        factor.members[i] = factor.members[i + 1]
        top, bottom = upper[i, i:size], upper[i + 1, i:size]
        radius = np.hypot(top[0], bottom[0])
        cosine, sine = top[0] / radius, bottom[0] / radius
        for k in range(size - i):
            top[k], bottom[k] = cosine * top[k] + sine * bottom[k], cosine * bottom[k] - sine * top[k]
    factor.size[0] = size


@subroutine(reordered=True)
def _subtract(values: Floats, multiple: float, other: Floats) -> None:
    for k in range(len(values)):
        values[k] -= multiple * other[k]


@subroutine(reordered=True)
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total
