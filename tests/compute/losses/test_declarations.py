"""What each registered loss says of itself, against how it behaves and against scipy.stats."""

import inspect
import pickle
import subprocess
import sys
from dataclasses import fields
from typing import Literal, get_args, get_origin, get_type_hints

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from app.compute.inference.fit_statistics import statistics
from app.compute.inference.separation.detection import separated_columns
from app.compute.links import respond
from app.compute.losses import LOSSES, Loss, make_loss
from app.compute.metrics.summary import MetricOptions, row_losses, tunable
from app.compute.solution import Options
from app.compute.solvers.solve import solve
from app.errors import Invalid
from app.spec.training import ModelSpec
from tests.compute.support import make_problem

PARAMETERS = {"delta": 0.8, "quantile": 0.7, "power": 1.3, "gamma": 1.5, "theta": 2.5}
every_loss = pytest.mark.parametrize("name", LOSSES)


def losses_that(holds):
    return pytest.mark.parametrize("name", [name for name in LOSSES if holds(make_loss(name))])


def sample(loss, n=60):
    """Inputs, and a target that the loss accepts."""
    random = np.random.default_rng(0)
    x = random.normal(size=(n, 2))
    y = random.random(n) < expit(x[:, 0]) if loss.link == "logit" else random.poisson(np.exp(0.5 + x[:, 0] / 2))
    kept = ~loss.domain.excludes(y.astype(float))
    return x[kept], y[kept].astype(float)


def fit(x, y, loss):
    problem = make_problem(x, y, loss)
    return problem, solve(problem, [(0, 0)], Options(final=True))


def tweedie_log_density(y, mean, dispersion):
    """Summed over the Poisson number of gamma terms."""
    power, terms = PARAMETERS["power"], np.arange(1, 200)[:, None]
    rate = mean ** (2 - power) / (dispersion * (2 - power))
    amount = stats.gamma(terms * (2 - power) / (power - 1), scale=dispersion * (power - 1) * mean ** (power - 1))
    density = (stats.poisson.pmf(terms, rate) * amount.pdf(np.where(y > 0, y, 1))).sum(axis=0)
    return np.where(y > 0, np.log(density), -rate)


LOG_DENSITIES = {
    "squared": lambda y, mean, dispersion: stats.norm.logpdf(y, mean, np.sqrt(dispersion)),
    "poisson": lambda y, mean, dispersion: stats.poisson.logpmf(y, mean),
    "gamma": lambda y, mean, dispersion: stats.gamma.logpdf(y, 1 / dispersion, scale=mean * dispersion),
    "negative_binomial": lambda y, mean, dispersion: stats.nbinom.logpmf(y, 2.5, 2.5 / (2.5 + mean)),
    "binomial": lambda y, mean, dispersion: stats.bernoulli.logpmf(y, mean),
    "tweedie": tweedie_log_density,
    "logistic": lambda y, mean, dispersion: stats.bernoulli.logpmf(y, mean),
}


@every_loss
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_attribute_is_stated(name, n_classes):
    loss = make_loss(name, n_classes=n_classes)
    assert loss.name == name
    for attribute, kind in get_type_hints(Loss).items():
        value = getattr(loss, attribute)
        if get_origin(kind) is Literal:
            assert value in get_args(kind), attribute
        elif isinstance(kind, type):
            assert isinstance(value, kind), attribute


@every_loss
def test_each_loss_has_its_own_description(name):
    assert [other for other, loss in LOSSES.items() if loss.description == LOSSES[name].description] == [name]


@every_loss
def test_parameters_are_fields_of_the_spec_with_the_same_defaults(name):
    loss = make_loss(name, PARAMETERS)
    for key, parameter in inspect.signature(LOSSES[name]).parameters.items():
        assert parameter.default == ModelSpec.model_fields[key].default
        assert getattr(loss, key) == PARAMETERS[key]


def test_a_parameter_that_a_loss_does_not_declare_is_ignored():
    assert [make_loss(name, {"power": 1.3}).power for name in ("poisson", "tweedie", "gamma")] == [1, 1.3, 2]


@every_loss
def test_the_default_metric_measures_the_loss(name):
    loss = make_loss(name, PARAMETERS)
    _, y = sample(loss)
    z = np.random.default_rng(1).normal(size=(1, len(y)))
    classes = [0, 1] if loss.classifies else None
    assert set(loss.metric_parameters()) <= {field.name for field in fields(MetricOptions)}
    options = MetricOptions(classes, **loss.metric_parameters())
    measured = row_losses(loss.metric, y, respond(loss.link, z), z[0] if classes else None, options)
    own = loss.value(y, z)
    assert tunable(2 if classes else None)[loss.metric] is False
    np.testing.assert_allclose(measured / measured.sum(), own / own.sum(), atol=1e-12)


@losses_that(lambda loss: loss.has_likelihood)
def test_likelihood_and_aic_match_scipy(name):
    loss = make_loss(name, PARAMETERS)
    x, y = sample(loss)
    problem, path = fit(x, y, loss)
    b = problem.scalings[0].to_original(path.coefficients[0, 0])
    mean = respond(loss.link, b[:, :1] + b[:, 1:] @ x.T)
    found = statistics(problem, path, penalised=False, weight_type="relative")
    expected = LOG_DENSITIES[name](y, mean, found["deviance"] / len(y)).sum()
    n_parameters = 4 if loss.dispersion == "estimated" else 3
    assert found["log_likelihood"] == pytest.approx(expected, rel=1e-9)
    assert found["aic"] == pytest.approx(2 * n_parameters - 2 * expected, rel=1e-9)


@losses_that(lambda loss: loss.has_likelihood)
def test_information_is_the_curvature_at_the_mean(name):
    """A deviance's curvature is linear in y, so this is its expectation."""
    loss, z = make_loss(name, PARAMETERS), np.linspace(-2, 2, 9)[None]
    np.testing.assert_allclose(loss.information(np.ones(9), z), loss.curvature(respond(loss.link, z), z))


@losses_that(lambda loss: not loss.classifies)
def test_a_regression_is_finite_on_its_domain(name):
    loss, y = make_loss(name, PARAMETERS), np.array([-2, 0, 0.5, 1, 30])
    accepted = y[~loss.domain.excludes(y)]
    values = loss.value(accepted, np.full((1, len(accepted)), 0.3))
    assert 0.5 in accepted
    assert (np.isfinite(values) & (values >= 0)).all()


@pytest.mark.parametrize(("power", "rule", "excluded"), [(1.9, "never negative", [-1]), (2, "above 0", [-1, 0])])
def test_tweedie_takes_zeros_below_power_two(power, rule, excluded):
    domain, y = make_loss("tweedie", {"power": power}).domain, np.array([-1.0, 0, 1])
    assert (domain.rule, y[domain.excludes(y)].tolist()) == (rule, excluded)


@losses_that(lambda loss: not loss.domain.excludes(np.zeros(1)).any())
def test_a_level_of_zeros_is_separated_unless_the_link_is_the_identity(name):
    loss = make_loss(name, PARAMETERS)
    x, y = sample(loss)
    x[:, 1] = (y == 0) & (np.arange(len(y)) % 2 == 0)
    problem, path = fit(x, y, loss)
    (columns,) = separated_columns(problem, path.coefficients[:, 0])
    assert columns.tolist() == ([] if loss.link == "identity" else [2])


@losses_that(lambda loss: loss.classifies)
def test_scores_need_calibration_unless_the_best_score_is_the_log_odds(name):
    loss, share = make_loss(name, PARAMETERS), 0.8
    z = np.full((1, 2), np.log(share / (1 - share)))
    slope = loss.gradient(np.array([0.0, 1.0]), z)[0] @ [1 - share, share]
    assert loss.needs_calibration == (abs(slope) > 1e-12)
    assert loss.odds_ratios != loss.needs_calibration


@losses_that(lambda loss: loss.classifies)
def test_a_loss_is_multinomial_by_default_if_it_can_be(name):
    if LOSSES[name].default_multiclass == "multinomial":
        assert make_loss(name, n_classes=3).link == "softmax"
    else:
        assert make_loss(name, n_classes=3).link == "one_vs_rest"
        with pytest.raises(Invalid, match=f"The {name} loss has no multinomial form"):
            make_loss(name, n_classes=3, multiclass="multinomial")


@pytest.mark.parametrize("multiclass", ["multinomial", "one_vs_rest"])
def test_multiclass_derivatives_match_finite_differences(multiclass):
    loss = make_loss("logistic", n_classes=3, multiclass=multiclass)
    y, z = np.arange(12.0) % 3, np.random.default_rng(0).normal(size=(3, 12))
    for output, step in enumerate(1e-6 * np.eye(3)[..., None]):
        slope = (loss.value(y, z + step) - loss.value(y, z - step)) / 2e-6
        curvature = (loss.gradient(y, z + step) - loss.gradient(y, z - step))[output] / 2e-6
        np.testing.assert_allclose(loss.gradient(y, z)[output], slope, atol=1e-7)
        np.testing.assert_allclose(loss.curvature(y, z)[output], curvature, atol=1e-7)


@losses_that(lambda loss: loss.estimated_parameter)
def test_an_estimate_stands_in_for_the_parameter(name):
    loss = make_loss(name)
    given = make_loss(name, {loss.estimated_parameter: 0.3})
    assert given.estimated_parameter is None
    assert loss.with_estimate(0.3) == given


def test_a_quantile_regression_says_which_quantile_it_predicts():
    assert make_loss("quantile", {"quantile": 0.9}).estimand("price") == "the 0.9 quantile of price"
    assert make_loss("squared").estimand("price") == "price"


def test_the_losses_are_light_to_import():
    code = "import sys, app.compute.losses; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "sklearn", "app.spec"} & set(imported)


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_can_be_sent_to_another_process(name):
    loss = make_loss(name)
    y = np.array([-1.0, 0, 1])
    assert pickle.loads(pickle.dumps(loss)).domain.excludes(y).tolist() == loss.domain.excludes(y).tolist()
