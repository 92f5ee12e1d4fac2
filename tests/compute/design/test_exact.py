from fractions import Fraction

import numpy as np

from app.compute.design.exact import add, multiply, two_product, two_sum

rng = np.random.default_rng(0)
A, B = rng.normal(size=(2, 200)) * 10.0 ** rng.integers(-12, 12, size=(2, 200))


def exactly(*parts):
    return np.array([sum(map(Fraction, values)) for values in zip(*parts, strict=True)])


def test_sums_and_products_lose_nothing():
    assert (exactly(*two_sum(A, B)) == exactly(A) + exactly(B)).all()
    assert (exactly(*two_product(A, B)) == exactly(A) * exactly(B)).all()


def test_pairs_keep_thirty_digits():
    square, product = two_product(A, A), two_product(B, B)
    assert abs(exactly(*multiply(square, product)) / (exactly(A) * exactly(B)) ** 2 - 1).max() < 1e-30
    assert abs(exactly(*add(square, product)) / (exactly(A) ** 2 + exactly(B) ** 2) - 1).max() < 1e-30


def test_a_huge_factor_gives_the_rounded_product():
    product, error = two_product(np.array([1e305]), np.array([0.1]))
    assert (product[0], error[0]) == (1e305 * 0.1, 0)
