import numpy as np
import pytest
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from app.scoring.scorer import Predicted
from app.spec.training import ModelSpec
from app.training.models.kinds import KINDS
from app.training.models.matrix import MatrixKind, MatrixRows
from app.training.models.network import train_perceptron

NO_ENCODING = None
MATRIX_KINDS = [name for name, kind in KINDS.items() if isinstance(kind, MatrixKind)]


def fit_estimator(spec, x, y, weights, n_classes, seed):
    kind = KINDS[spec.type]
    return kind.fit(kind.sized_for(spec, len(x)), MatrixRows(x, y, weights, n_classes, np.zeros(x.shape[1], int)), seed)


def small(kind):
    return ModelSpec(type=kind, n_trees=100 if kind == "boosting" else 5)


def sample(n_classes, n=150, seed=0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(50, 10, n), rng.integers(0, 30, n) / 10, rng.integers(0, 2, n)])
    y = np.sin(x[:, 0] / 8) + x[:, 1] * x[:, 2] + rng.normal(0, 0.1, n)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1])).astype(float)
    return x, y


def predict(predictor, x, n_classes):
    return Predicted.of(predictor.output_link(n_classes), predictor.outputs(x)).predicted


def reference_predictions(estimator, x, n_classes):
    if n_classes is None:
        return estimator.predict(x)
    return estimator.predict_proba(x)[:, 1] if n_classes == 2 else estimator.predict_proba(x)


@pytest.mark.parametrize("n_classes", [None, 2, 3])
@pytest.mark.parametrize("kind", ["tree", "forest"])
def test_trees_predict_as_scikit_learn_does(kind, n_classes):
    x, y = sample(n_classes)
    weights = np.tile([0.5, 1.5], 75)
    options = {"max_depth": 7, "min_samples_leaf": 2, "random_state": 3}
    if kind == "tree":
        reference = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(**options)
    else:
        reference = (RandomForestClassifier if n_classes else RandomForestRegressor)(9, **options)
    reference.fit(x, y, sample_weight=weights)
    spec = ModelSpec(type=kind, max_depth=7, min_leaf_rows=2, n_trees=9)

    predictor = fit_estimator(spec, x, y, weights, n_classes, seed=3).predictor

    predictor.check(NO_ENCODING, 3, n_classes)
    fresh = sample(n_classes, n=5000, seed=1)[0]
    fresh[::2, 1] += 0.05  # On the thresholds, where single and double precision disagree.
    np.testing.assert_allclose(
        predict(predictor, fresh, n_classes), reference_predictions(reference, fresh, n_classes), atol=1e-12
    )


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_boosting_predicts_as_scikit_learn_does(n_classes):
    x, y = sample(n_classes)
    weights = np.tile([0.5, 1.5], 75)
    reference = (HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor)(
        max_iter=9, min_samples_leaf=5
    ).fit(x, y, sample_weight=weights)

    predictor = fit_estimator(
        ModelSpec(type="boosting", min_leaf_rows=5, n_trees=9), x, y, weights, n_classes, 0
    ).predictor

    predictor.check(NO_ENCODING, 3, n_classes)
    fresh = sample(n_classes, n=2000, seed=1)[0]
    np.testing.assert_allclose(
        predict(predictor, fresh, n_classes), reference_predictions(reference, fresh, n_classes), atol=1e-12
    )


@pytest.mark.parametrize(("n_classes", "activation"), [(None, "relu"), (2, "tanh"), (3, "logistic"), (2, "identity")])
def test_a_network_takes_raw_columns_and_predicts_as_scikit_learn_does(n_classes, activation):
    x, y = sample(n_classes, n=60)
    spec = ModelSpec(type="mlp", hidden=[5, 4], activation=activation)
    target = y.astype(int) if n_classes else (y - y.mean()) / y.std()
    standardized = (x - x.mean(axis=0)) / x.std(axis=0)
    reference = train_perceptron(spec, standardized, target, None, bool(n_classes), seed=1)
    expected = reference_predictions(reference, standardized, n_classes)

    predictor = fit_estimator(spec, x, y, None, n_classes, seed=1).predictor

    predictor.check(NO_ENCODING, 3, n_classes)
    np.testing.assert_allclose(
        predict(predictor, x, n_classes), expected if n_classes else expected * y.std() + y.mean(), 1e-7
    )


@pytest.mark.parametrize("kind", MATRIX_KINDS)
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-12, 0), (1, 1e10), (1e60, 0)])
def test_defaults_learn_a_curve_in_any_units(kind, scale, shift):
    x = np.linspace(-1, 1, 200)[:, None]
    y = x[:, 0] ** 2
    fitted = fit_estimator(small(kind), x * scale + shift, y * scale + shift, None, None, seed=0)
    predicted = (predict(fitted.predictor, x * scale + shift, None) - shift) / scale
    assert fitted.converged
    assert np.mean((predicted - y) ** 2) < 0.05 * y.var()


@pytest.mark.parametrize("kind", MATRIX_KINDS)
@pytest.mark.parametrize("present", [[0, 1, 3], [1, 3], [2]])
def test_a_class_without_rows_gets_no_probability(kind, present):
    y = np.repeat(present, 10).astype(float)
    predictor = fit_estimator(small(kind), y[:, None], y, None, 4, seed=0).predictor
    probabilities = predict(predictor, y[:, None], 4)
    predictor.check(NO_ENCODING, 1, 4)
    assert (probabilities.argmax(axis=1) == y).all()
    assert (np.delete(probabilities, present, axis=1) == 0).all()


@pytest.mark.parametrize("kind", ["tree", "mlp"])
@pytest.mark.parametrize("n_classes", [None, 2])
def test_without_columns_the_prediction_is_the_weighted_mean(kind, n_classes):
    y, weights = np.array([0.0, 1, 1]), np.array([3.0, 1, 0])
    predictor = fit_estimator(ModelSpec(type=kind), np.empty((3, 0)), y, weights, n_classes, seed=0).predictor
    predictor.check(NO_ENCODING, 0, n_classes)
    assert predict(predictor, np.empty((2, 0)), n_classes) == pytest.approx([0.25, 0.25])
