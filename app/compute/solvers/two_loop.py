"""The two-loop recursion of limited-memory BFGS."""

from collections.abc import Callable, Sequence

from app.compute.arrays import Floats


def inverse_hessian_times(
    gradient: Floats,
    pairs: Sequence[tuple[Floats, Floats]],
    initial: Callable[[Floats], Floats],
    dot: Callable[[Floats, Floats], float],
) -> Floats:
    """`pairs` are steps and the gradient's changes over them, oldest first. `initial` applies the first inverse."""
    curvatures = [dot(step, change) for step, change in pairs]
    result = gradient.copy()
    shares = []
    for (step, change), curvature in zip(reversed(pairs), reversed(curvatures), strict=True):
        shares.append(dot(step, result) / curvature)
        result -= shares[-1] * change
    result = initial(result)
    for (step, change), curvature, share in zip(pairs, curvatures, reversed(shares), strict=True):
        result += (share - dot(change, result) / curvature) * step
    return result
