"""Contract tests of all scikit-learn estimators on arrays. New estimators are discovered."""

import pickle
import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from geoshift.methods.blocks.arrays.adapters import (
    Aligner,
    Classifier,
    CollapseWarning,
    InstanceWeighter,
)
from geoshift.methods.blocks.arrays.distances import predict_nearest_labels
from geoshift.methods.registry import load_method, select_methods
from geoshift.tasks.core.ordering import select_first_rows

ESTIMATORS = {
    method.card.name: method.estimator
    for method in select_methods([], ["classical", "active"])
    if "boost" not in method.card.name
}
FAST_OPTIONS = {"population": 8, "generations": 3}
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def make_domains(sample_count=60, feature_count=8):
    rng, labels = np.random.default_rng(0), np.arange(sample_count) % 3
    source, target = 4 * rng.normal(size=(3, feature_count))[labels] + rng.normal(
        size=(2, sample_count, feature_count)
    )
    return source, labels, target + 0.3


def fit_estimator(name, source, labels, target, make_order=np.arange):
    """Fit the estimator of a method. `make_order(n)` gives the row order of each argument."""
    estimator = ESTIMATORS[name]()
    estimator.set_params(**{k: v for k, v in FAST_OPTIONS.items() if k in estimator.get_params()})
    source_order, target_order, shot_order = (
        make_order(len(source)),
        make_order(len(target)),
        make_order(9),
    )
    fit_params = {
        "shots": (target[shot_order], labels[shot_order]),
        "twins": (source[source_order], target[source_order]),
    }
    fit_params = {key: value for key, value in fit_params.items() if key == estimator.needs}
    return clone(estimator).fit(
        source[source_order], labels[source_order], target[target_order], **fit_params
    )


def compute_outputs(estimator, source, target):
    if isinstance(estimator, Aligner):
        return np.vstack([estimator.transform_source(source), estimator.transform(target)])
    return (
        estimator.weights(source)
        if isinstance(estimator, InstanceWeighter)
        else estimator.predict_proba(target)
    )


def predict_target(estimator, source, labels, target):
    model = LogisticRegression(alpha=1e-4, max_iter=5000)
    if isinstance(estimator, Aligner):
        mapped_source, mapped_target = (
            estimator.transform_source(source),
            estimator.transform(target),
        )
        return model.fit(mapped_source / mapped_source.std(), labels).predict(
            mapped_target / mapped_source.std()
        )
    if isinstance(estimator, InstanceWeighter):
        return model.fit(source, labels, estimator.weights(source)).predict(target)
    return estimator.predict(target)


@pytest.mark.parametrize("max_samples", [None, 40], ids=["all rows", "subsample"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_outputs_are_independent_of_row_order(name, max_samples, monkeypatch):
    monkeypatch.setattr(ESTIMATORS[name], "max_samples", max_samples)
    source, labels, target = make_domains()
    ordered = fit_estimator(name, source, labels, target)
    shuffled = pickle.loads(
        pickle.dumps(
            fit_estimator(name, source, labels, target, np.random.default_rng(1).permutation)
        )
    )
    np.testing.assert_allclose(
        compute_outputs(shuffled, source, target),
        compute_outputs(ordered, source, target),
        atol=1e-9,
    )


@pytest.mark.parametrize("case", ["uint8", "strings", "wide", "constant band"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_edge_case_inputs_are_classified(name, case):
    source, labels, target = make_domains(24, 70) if case == "wide" else make_domains()
    if case == "constant band":
        source[:, 2] = target[:, 2] = 7
    labels = {"uint8": np.uint8([255, 3, 128]), "strings": np.array(["water", "crop", "7"])}.get(
        case, np.arange(3)
    )[labels]
    predictions = predict_target(
        fit_estimator(name, source, labels, target), source, labels, target
    )
    assert predictions.dtype == labels.dtype
    assert np.mean(predictions == labels) > 0.7


@pytest.mark.parametrize("name", ["tca", "jda", "sa", "coral", "invariant-bands"])
def test_aligner_works_as_the_first_pipeline_step(name):
    source, labels, target = make_domains()
    pipeline = clone(make_pipeline(ESTIMATORS[name](), SVC()))
    pipeline.fit(source.tolist(), labels, **{f"{pipeline.steps[0][0]}__target": target})
    assert pipeline.score(target, labels) > 0.9


@pytest.mark.parametrize(
    ("name", "options", "overrides", "message"),
    [
        ("tca", {}, {"target": np.ones((9, 3))}, "3 features"),
        ("tca", {}, {"target": np.full((9, 8), np.nan)}, "target contains NaN"),
        ("tca", {}, {"X": np.ones((60, 8)), "target": np.ones((9, 8))}, "All samples are the same"),
        ("tca", {"kernel": "poly"}, {}, "'primal', 'linear' or 'rbf'"),
        ("tca", {"dimensions": -1}, {}, "dimensions must be"),
        ("tca", {}, {"shots": (np.ones((2, 8)), [0, 1])}, "takes no `shots`"),
        ("jda", {}, {"y": None}, "needs the source's labels"),
        ("jda", {}, {"y": np.zeros(60)}, "one class"),
        ("jda", {}, {"y": np.linspace(0, 1, 60)}, "Unknown label type"),
        (
            "tjm",
            {},
            {"X": np.arange(1, 61.0)[:, None], "target": [[1], [2]]},
            "two or more features",
        ),
        ("random-query", {"classifier": "lda", "tradaboost": True}, {}, "needs sample weights"),
        ("ssma", {}, {}, "needs `shots`"),
        ("cca", {}, {"twins": (np.ones((3, 8)), np.ones((4, 8)))}, "3 and 4 rows"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(name, options, overrides, message):
    arguments = dict(zip(("X", "y", "target"), make_domains(), strict=True)) | overrides
    with pytest.raises(ValueError, match=message):
        ESTIMATORS[name](**options).fit(**arguments)


@pytest.mark.parametrize("name", ["pca", "lapsvm", "kmm"])
def test_class_collapse_warns(name):
    source, labels, target = make_domains()
    with warnings.catch_warnings(action="error"):
        ESTIMATORS[name]().fit(source, labels, target)
    with pytest.warns(CollapseWarning):
        ESTIMATORS[name]().fit(source, labels, target[labels == 1] - 0.3)


@pytest.mark.parametrize(
    ("name", "options"), [("entropic-ot", {"blur": 1e-4}), ("em-gaussian", {"rounds": 1})]
)
def test_unconverged_solver_warns(name, options):
    with pytest.warns(ConvergenceWarning):
        estimator = ESTIMATORS[name](**options).fit(*make_domains())
    assert np.isfinite(compute_outputs(estimator, *make_domains()[::2])).all()


@pytest.mark.parametrize(
    "name", ["kmm", "lapsvm", "graph-matching", "tca", "coral", "cluster-query"]
)
def test_predictions_are_robust_to_a_large_offset(name):
    source, labels, target = make_domains()
    estimator = fit_estimator(name, source + 1e9, labels, target + 1e9)
    if isinstance(estimator, Classifier):
        assert np.mean(estimator.predict(target + 1e9) == labels) > 0.95
    elif isinstance(estimator, Aligner):
        mapped_source, mapped_target = np.split(
            compute_outputs(estimator, source + 1e9, target + 1e9), 2
        )
        assert np.mean(predict_nearest_labels(mapped_source, labels, mapped_target) == labels) > 0.9
    else:
        actual, expected = (
            compute_outputs(estimator, source + 1e9, target + 1e9),
            compute_outputs(fit_estimator(name, source, labels, target), source, target),
        )
        np.testing.assert_allclose(
            actual - actual.mean(0), expected - expected.mean(0), atol=0.5 * expected.std()
        )


def test_constant_bands_are_not_selected_and_add_no_noise():
    source, labels, target = make_domains(feature_count=20)
    target[:, :6] = 0
    assert not ESTIMATORS["coral"]().fit_transform(source, None, target)[:, :6].any()
    source[:, :6] = 0
    assert fit_estimator("invariant-bands", source, labels, target).subsets_.min() >= 6


def test_subsampling_keeps_a_rare_class():
    labels = np.repeat([0, 1, 2], [5000, 5000, 3])
    assert np.bincount(labels[select_first_rows(labels, 100)]).min() == 3


def test_method_options_and_estimator_have_the_same_defaults():
    for name, estimator in ESTIMATORS.items():
        assert load_method(name).Options().model_dump().items() <= estimator().get_params().items()
