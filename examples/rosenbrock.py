"""Minimises Rosenbrock's function with Betahat's optimisers, and plots how fixed and decaying rates behave.

Usage: python examples/rosenbrock.py [PICTURE]
"""

import sys
from itertools import islice

import numpy as np
from matplotlib.figure import Figure

from app.compute.arrays import Floats
from app.compute.optimisers import OPTIMISERS, descend

START = np.array([0.2, -0.2])
ITERATIONS = 20_000
RUNS = {
    "gd, fixed 0.001": ("gd", 0.001, 1),
    "gd, fixed 0.003 (too large)": ("gd", 0.003, 1),
    "gd, 0.003 × 0.9999^t": ("gd", 0.003, 0.9999),
    "gd, 0.003 × 0.999^t (too fast)": ("gd", 0.003, 0.999),
    "nesterov, fixed 0.001": ("nesterov", 0.001, 1),
}
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000"]


def rosenbrock(x: Floats, y: Floats) -> Floats:
    return (1 - x) ** 2 + 100 * (y - x**2) ** 2


def gradient(point: Floats) -> Floats:
    x, y = point
    return np.array([-2 * (1 - x) - 400 * x * (y - x**2), 200 * (y - x**2)])


def main(picture: str = "rosenbrock.png") -> None:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    valley, progress = figure.subplots(1, 2)
    grid = np.meshgrid(np.linspace(-0.1, 1.2, 200), np.linspace(-0.3, 1.3, 200))
    valley.contour(*grid, rosenbrock(*grid), np.geomspace(0.01, 100, 9), colors="0.85", linewidths=0.8)
    for (label, (method, rate, decay)), colour in zip(RUNS.items(), COLOURS, strict=True):
        x, y = np.array([START, *islice(descend(OPTIMISERS[method](START), gradient, rate, decay), ITERATIONS)]).T
        valley.plot(x, y, color=colour, linewidth=0.8)
        valley.plot(x[-1], y[-1], "o", color=colour)
        progress.semilogy(rosenbrock(x, y), color=colour, label=label)
        print(f"{label}: ({x[-1]:.4f}, {y[-1]:.4f})")
    valley.set(title="From (0.2, −0.2) towards the minimum at (1, 1)", xlabel="x", ylabel="y")
    progress.set(title="The function's value", xlabel="Iteration", ylim=(1e-12, 10))
    progress.legend(frameon=False)
    figure.savefig(picture, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
