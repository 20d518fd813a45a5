"""Compare the estimators with skada's and measure their peak memory, on synthetic data."""

import warnings
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, cast

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from geoshift.benchmark.speed.timing import time_python
from geoshift.methods.blocks.arrays.adapters import Aligner, Classifier
from geoshift.methods.blocks.estimators import Classical
from geoshift.methods.registry import load_method, select_methods
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.text import format_plain_table

DIMENSIONS = 20
# Takes (source, labels, target). Returns both transformed domains, source weights or target labels.
FitFunction = Callable[[Floats, Ints, Floats], Any]


def make_shifted_blobs(
    sample_count: int, feature_count: int, class_count: int
) -> tuple[Floats, Ints, Floats]:
    """Return the source, the labels and the target, with `sample_count` split equally.

    The target has a random gain and offset for each feature.
    """
    rng, labels = np.random.default_rng(0), np.arange(sample_count // 2) % class_count
    centroids = rng.standard_normal((class_count, feature_count)) * 2.5 / feature_count**0.5
    source, target = centroids[labels] + rng.standard_normal((2, len(labels), feature_count))
    return (
        source,
        labels,
        target * rng.uniform(0.7, 1.3, feature_count) + rng.normal(0, 0.3, feature_count),
    )


def _wrap_geoshift_estimator(name: str, **options: Any) -> FitFunction:
    def fit(source: Floats, labels: Ints, target: Floats) -> Any:
        estimator: Any = (
            cast(Classical, load_method(name)).estimator(**options).fit(source, labels, target)
        )
        if isinstance(estimator, Aligner):
            return estimator.transform_source(source), estimator.transform(target)
        return (
            estimator.predict(target)
            if isinstance(estimator, Classifier)
            else estimator.weights(source)
        )

    return fit


def _wrap_skada_adapter(adapter: Any) -> FitFunction:
    def fit(source: Floats, labels: Ints, target: Floats) -> Any:
        X, y = np.vstack([source, target]), np.concatenate([labels, np.full(len(target), -1)])
        domains = np.repeat([1, -1], [len(source), len(target)])
        if hasattr(adapter, "predict"):
            return adapter.fit(X, y, sample_domain=domains).predict(target).astype(int)
        result = adapter.fit_transform(X, y, sample_domain=domains)
        if isinstance(result, tuple):
            return result[1]["sample_weight"][: len(source)]
        return tuple(np.split(result, [len(source)]))

    return fit


def _measure_fit(
    fit: FitFunction, source: Floats, labels: Ints, target: Floats
) -> tuple[float, float]:
    """Return the best time of up to 30 fits in seconds, and the target accuracy in percent.

    A transform or sample weights are scored with logistic regression.
    """
    durations: list[float] = []
    while len(durations) < 30 and sum(durations) < 3:
        start_time = perf_counter()
        result = fit(source, labels, target)
        durations.append(perf_counter() - start_time)
    model = LogisticRegression(max_iter=1000)
    if isinstance(result, tuple):
        scaled_source, scaled_target = ((X - result[0].mean(0)) / result[0].std(0) for X in result)
        result = model.fit(scaled_source, labels).predict(scaled_target)
    elif result.dtype.kind == "f":
        result = model.fit(source, labels, result / result.mean()).predict(target)
    return min(durations), 100 * float(np.mean(result == labels))


def benchmark_classical(samples: int = 3000, features: int = 128) -> None:
    """Time fitting and transforming with each estimator that skada also implements."""
    try:
        import skada
    except ImportError:
        raise GeoshiftError(
            "The `classical` benchmark requires skada. In the checkout, run: pip install '.[speed]'"
        ) from None
    wrap_rbf_estimator = partial(_wrap_geoshift_estimator, dimensions=DIMENSIONS, kernel="rbf")
    tca = _wrap_skada_adapter(skada.TransferComponentAnalysisAdapter(n_components=DIMENSIONS))
    tjm = _wrap_skada_adapter(skada.TransferJointMatchingAdapter(n_components=DIMENSIONS))
    # skada's defaults as geoshift parameters: the MMD weight, and gamma = 1 / features.
    total_variance = np.vstack(make_shifted_blobs(samples, features, 5)[::2]).var(0).sum()
    wrap_matched_tca = partial(
        wrap_rbf_estimator, "tca", ridge=10, width=features / (2 * total_variance)
    )
    pairs = {
        "tca": (wrap_matched_tca(), tca),
        "tca, 1,000 landmarks": (wrap_matched_tca(landmarks=1000), tca),
        # skada's convergence test passes after one round, before any sample is reweighted.
        "tjm, one round as in skada": (wrap_rbf_estimator("tjm", ridge=0.01, rounds=1), tjm),
        "tjm, ten rounds": (wrap_rbf_estimator("tjm", ridge=0.01), tjm),
        "sa": (
            _wrap_geoshift_estimator("sa", dimensions=DIMENSIONS),
            _wrap_skada_adapter(skada.SubspaceAlignmentAdapter(DIMENSIONS)),
        ),
        "coral": (_wrap_geoshift_estimator("coral"), _wrap_skada_adapter(skada.CORALAdapter())),
        "linear-ot": (
            _wrap_geoshift_estimator("linear-ot"),
            _wrap_skada_adapter(skada.LinearOTMappingAdapter()),
        ),
        # skada's entropy weight is in squared feature units. This value approximates geoshift's
        # default.
        "entropic-ot": (
            _wrap_geoshift_estimator("entropic-ot"),
            _wrap_skada_adapter(skada.EntropicOTMappingAdapter(0.2 * features)),
        ),
        "kmm": (_wrap_geoshift_estimator("kmm"), _wrap_skada_adapter(skada.KMMReweightAdapter())),
        "dasvm": (_wrap_geoshift_estimator("dasvm"), _wrap_skada_adapter(skada.DASVMClassifier())),
    }
    rows = [["", "geoshift s", "skada s", "speed", "accuracy", "skada's"]]
    measurements: dict[FitFunction, tuple[float, float]] = {}
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn.svm", category=FutureWarning)
        for name, fits in pairs.items():
            # skada's DASVM is binary, and runs one round per sample.
            data = make_shifted_blobs(
                *((samples // 5, features, 2) if name == "dasvm" else (samples, features, 5))
            )
            measurements |= {
                fit: _measure_fit(fit, *data) for fit in fits if fit not in measurements
            }
            (geoshift_seconds, geoshift_accuracy), (skada_seconds, skada_accuracy) = (
                measurements[fit] for fit in fits
            )
            rows.append(
                [
                    name,
                    f"{geoshift_seconds:.3f}",
                    f"{skada_seconds:.3f}",
                    f"{skada_seconds / geoshift_seconds:.1f}x",
                    f"{geoshift_accuracy:.1f}",
                    f"{skada_accuracy:.1f}",
                ]
            )
    print(f"{samples:,} synthetic samples of {features} features (dasvm: a fifth), one thread")
    print(format_plain_table(rows, [0]))


def time_projection(name: str, sample_count: int) -> None:
    """Print the seconds that the estimator `name` takes to fit and transform both domains."""
    source, labels, target = make_shifted_blobs(sample_count, 200, 8)
    needs = cast(Classical, load_method(name)).estimator.needs
    extra_inputs = {"shots": (target[:40], labels[:40]), "twins": (source, target)}
    start_time, estimator = perf_counter(), cast(Any, load_method(name)).estimator()
    estimator.fit_transform(
        source, labels, target, **{key: extra_inputs[key] for key in extra_inputs if key == needs}
    )
    estimator.transform(target)
    print(perf_counter() - start_time)


def benchmark_projections(samples: int = 100_000) -> None:
    """Time each projection method on many samples of 200 bands, in a separate process."""
    rows = [["", "seconds", "peak MB", "fitted on"]]
    for method in select_methods([], ["classical"]):
        if issubclass(estimator_class := cast(Classical, method).estimator, Aligner):
            call = f"time_projection('{method.card.name}', {samples})"
            script = f"from {__name__} import time_projection; {call}"
            timing = time_python("-c", script)
            fitted_count = min(2 * (estimator_class.max_samples or samples), samples)
            rows.append(
                [
                    method.card.name,
                    f"{float(timing.output):.1f}",
                    f"{timing.peak_mb:.0f}",
                    f"{fitted_count:,}",
                ]
            )
    print(f"{samples:,} synthetic samples of 200 bands. The peak is the whole process's")
    print(format_plain_table(rows, [0]))
