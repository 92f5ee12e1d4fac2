"""Solves M u = c, where M is Z'WZ plus a diagonal.

A row has one level of each term, so the largest term's part of M is diagonal, or has a small block for each level
where there are several scores. That term is eliminated exactly, and conjugate gradients solve the Schur complement

    S = M_rest - C' D⁻¹ C

without forming it. They need more steps the fewer rows connect the terms' levels, and none for a single term.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from app.compute.arrays import TINY, Floats
from app.compute.design.blocks import in_batches

_MOST_STEPS = 5000
_LEAST_PIVOT = 1e-8
"""Of S's diagonal, as a share of M's. It is 0 for a level that is a union of the largest term's."""
_PROBE_TOLERANCE = 1e-4
"""A trace's error is about its square."""
_LEAST_PROBES = 24
_PROBE_BUDGET = 2_000_000
"""Probes times non-zeros."""


@dataclass(frozen=True)
class LevelGram:
    """Z'WZ, for levels that are numbered from the largest term's down."""

    blocks: Floats
    """(levels of the largest term, K, K): D."""
    cross: sparse.csr_array
    """C: the largest term's unknowns by the rest."""
    rest: sparse.csr_array

    def __add__(self, other: "LevelGram") -> "LevelGram":
        return LevelGram(self.blocks + other.blocks, self.cross + other.cross, self.rest + other.rest)

    def diagonal(self) -> Floats:
        first = self.blocks.diagonal(axis1=1, axis2=2).ravel()
        return np.concatenate([first, self.rest.diagonal()]) if self.rest.shape[0] else first


class LevelEquations:
    def __init__(self, gram: LevelGram, added: Floats) -> None:
        """`added` has a (K, K) block for each level. M may be singular, as two fixed terms make it."""
        n_levels, outputs, _ = gram.blocks.shape
        self._split = n_levels * outputs
        blocks = gram.blocks + added[:n_levels]
        self._inverses = 1 / blocks if outputs == 1 else np.linalg.inv(blocks)
        self.converged = True
        """Whether every solution so far has reached its tolerance."""
        self._cross = gram.cross
        if not gram.cross.shape[1]:
            return
        self._eliminated = block_diagonal(self._inverses) @ gram.cross
        self._onto_rest = self._eliminated.T
        self._rest = gram.rest + block_diagonal(added[n_levels:])
        own = self._rest.diagonal()
        self._pivots = np.maximum(own - (gram.cross * self._eliminated).sum(axis=0), _LEAST_PIVOT * own)[:, None]

    def solve(self, sides: Floats, goals: Floats) -> tuple[Floats, Floats]:
        """For (unknowns, m) right-hand sides c: the solutions u, and the (m, m) products c'M⁻¹c.

        Each stops when a step could add about its goal to its own product. The products are taken as
        c'u + u'(c - Mu), whose error is the square of u's.
        """
        first, rest = sides[: self._split], sides[self._split :]
        solutions = np.empty_like(sides)
        by_level = first.reshape(*self._inverses.shape[:2], -1)
        solutions[: self._split] = np.einsum("lab,lbm->lam", self._inverses, by_level).reshape(first.shape)
        products = first.T @ solutions[: self._split]
        if not len(rest):
            return solutions, products
        reduced = rest - self._onto_rest @ first
        residuals = np.empty_like(reduced)
        for batch in in_batches(sides.shape[1], len(sides)):
            solved, residuals[:, batch] = self._iterate(reduced[:, batch], goals[batch])
            solutions[self._split :, batch] = solved
            solutions[: self._split, batch] -= self._eliminated @ solved
        solved = solutions[self._split :]
        products += reduced.T @ solved + solved.T @ residuals
        return solutions, (products + products.T) / 2

    def inverse_diagonal(self) -> Floats:
        """Of M⁻¹, which must exist. Sums over a term are accurate, but single entries may be noisy.

        S⁻¹ is probed with vectors of random signs, among which the unknowns are shared out (Bekas, Kokiopoulou and
        Saad, 2007). That is exact where each gets a probe of its own, as all do in a small table.
        """
        count = self._cross.shape[1]
        diagonal = np.append(self._inverses.diagonal(axis1=1, axis2=2), np.zeros(count))
        if not count:
            return diagonal
        n_probes = min(count, max(_LEAST_PROBES, _PROBE_BUDGET // (self._cross.nnz + len(diagonal))))
        # The smallest terms come last. Their few levels get probes of their own, since noise would not average out.
        own = n_probes // 2
        probe = np.append(own + np.arange(count - own) % (n_probes - own), np.arange(own))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], count)
        for batch in in_batches(n_probes, len(diagonal)):
            probes = signs[:, None] * (probe[:, None] == np.arange(n_probes)[batch])
            solved, _ = self._iterate(probes, _PROBE_TOLERANCE**2 * _dots(probes, probes / self._pivots))
            diagonal[self._split :] += np.vecdot(probes, solved)
            diagonal[: self._split] += np.vecdot(self._eliminated @ probes, self._eliminated @ solved)
        return diagonal

    def _iterate(self, sides: Floats, goals: Floats) -> tuple[Floats, Floats]:
        """Conjugate gradients on S for each column, preconditioned by S's diagonal. Also gives the residuals."""
        solutions = np.zeros(sides.shape)
        residuals = sides.copy()
        directions = residuals / self._pivots
        sizes = _dots(residuals, directions)
        for _ in range(_MOST_STEPS):
            going = sizes > goals
            if not going.any():
                return solutions, residuals
            images = self._rest @ directions - self._onto_rest @ (self._cross @ directions)
            curvatures = _dots(directions, images)
            lengths = np.divide(sizes, curvatures, out=np.zeros(len(sizes)), where=going & (curvatures > 0))
            solutions += lengths * directions
            residuals -= lengths * images
            scaled = residuals / self._pivots
            earlier, sizes = sizes, _dots(residuals, scaled)
            directions = scaled + going * sizes / np.maximum(earlier, TINY) * directions
        self.converged = False
        return solutions, residuals


def block_diagonal(blocks: Floats) -> sparse.csr_array:
    count, side, _ = blocks.shape
    return sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1)), (count * side, count * side)).tocsr()


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("um,um->m", left, right)
