"""Compare seven feature-based methods between four coffee counties, on BIC descriptors.

The classifier is an SVM.
"""

from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import cohen_kappa_score
from sklearn.preprocessing import normalize, scale

from geoshift.benchmark.evaluation.evaluation_set import EvaluationSet
from geoshift.benchmark.evaluation.trials import (
    TrialEvaluator,
    add_ensemble_scores,
    select_best_trial,
)
from geoshift.benchmark.planning.search_space import VALIDATORS, SearchConfig, sample_trial_options
from geoshift.benchmark.studies.whole_domains import (
    LabeledFeatures,
    build_whole_domain_inputs,
    predict_target_classes,
    read_domains,
    run_in_parallel,
    train_and_predict,
)
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.visualization import figures
from geoshift.benchmark.visualization.page import Section, Table
from geoshift.methods.registry import load_method
from geoshift.methods.training.seeding import create_rng
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.config.task import Direction
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.ordering import compute_index_in_class
from geoshift.tasks.kinds.base import GroundTruth

METHODS = "source-only", "tca", "jda", "tjm", "sa", "gfk", "coral", "jgsa"  # the baseline is first
L2_Z_SCORE = "L2, then z-score"
# Each county is normalized independently of the others.
NORMALIZATIONS: dict[str, Callable[[Floats], Floats]] = {
    "none": np.asarray,
    "L2": normalize,
    "z-score": scale,
    L2_Z_SCORE: lambda X: scale(normalize(X)),
}
SEARCH = SearchConfig(search=6, validator=VALIDATORS[0])


class SearchResult(NamedTuple):
    """The trials of one method in one direction."""

    predictions: Ints  # class indices, [trials, target samples]
    selected_trial: int  # the index of the trial that the validator selects


def undersample_classes(county: LabeledFeatures, name: str) -> LabeledFeatures:
    """Randomly reduce every class to the size of the smallest. `name` sets the seed."""
    order = create_rng("coffee", name).permutation(len(county.y))
    keep_mask = compute_index_in_class(county.y[order]) < np.bincount(county.y).min()
    return county.select_rows(order[keep_mask])


def search_options(method_name: str, source: LabeledFeatures, target: Floats) -> SearchResult:
    """Train and predict with each trial's options. A trial that diverges predicts class 0."""
    method, inputs = load_method(method_name), build_whole_domain_inputs(source, target, "svm")
    if not method.Options.model_fields:
        return SearchResult(train_and_predict(method, method.Options(), inputs)[None], 0)
    # The validator reads only the target's predictions, so no source sample is held out.
    empty = np.zeros(0, int)
    evaluator = TrialEvaluator(
        method,
        inputs,
        EvaluationSet(inputs.source.select_first(0), GroundTruth(empty, empty, empty), empty),
        "kappa",
    )
    results = [
        evaluator.run_trial(options, [SEARCH.validator], TrainingHistory())
        for options in sample_trial_options(method_name, method.Options(), SEARCH)
    ]
    add_ensemble_scores([trial for trial, _ in results], [SEARCH.validator])
    predictions = [
        predict_target_classes(model, inputs) if model else np.zeros(len(target), int)
        for _, model in results
    ]
    validator_scores = [trial.validator_scores for trial, _ in results]
    return SearchResult(
        np.array(predictions), select_best_trial(validator_scores, SEARCH.validator)
    )


def run_study(
    data_root: Path | None, log_message: Callable[[str], None], runs_directory: Path
) -> list[Section]:
    """Run the study, and return its report's sections. Nothing is saved in `runs_directory`."""
    task = load_task("coffee")
    counties = {
        name: undersample_classes(county, name)
        for name, county in read_domains(task, data_root).items()
    }
    features = {
        (normalization, name): transform(county.X)
        for normalization, transform in NORMALIZATIONS.items()
        for name, county in counties.items()
    }
    keys = list(product(NORMALIZATIONS, METHODS, task.directions))
    cases = [
        (
            method,
            LabeledFeatures(features[normalization, source], counties[source].y),
            features[normalization, target],
        )
        for normalization, method, (source, target) in keys
    ]
    results: dict[Any, SearchResult] = dict(
        zip(keys, run_in_parallel(search_options, cases, log_message), strict=True)
    )

    def compute_scores(predictions: Mapping[Direction, Ints]) -> Floats:
        """Return each direction's accuracy and kappa in percent, as [directions, 2]."""
        pairs = [
            (counties[direction.target].y, predicted)
            for direction, predicted in predictions.items()
        ]
        return np.multiply(
            100.0,
            [(np.mean(y == predicted), cohen_kappa_score(y, predicted)) for y, predicted in pairs],
        )

    # The predictions of the trial that target labels select, and of the validator's selection.
    oracle_predictions, label_free_predictions = {}, {}
    for key in product(NORMALIZATIONS, METHODS):
        searches = {direction: results[*key, direction] for direction in task.directions}
        trial_count = len(searches[task.directions[0]].predictions)
        trial_predictions = [
            {direction: search.predictions[trial] for direction, search in searches.items()}
            for trial in range(trial_count)
        ]
        oracle_predictions[key] = max(
            trial_predictions, key=lambda predictions: compute_scores(predictions)[:, 1].mean()
        )
        label_free_predictions[key] = {
            direction: search.predictions[search.selected_trial]
            for direction, search in searches.items()
        }

    sizes = ", ".join(f"{name} {len(county.y)}" for name, county in counties.items())
    selections = {
        "Options chosen as in the paper": (
            oracle_predictions,
            f"Of {SEARCH.search} sets of options, the one with the best mean kappa on the targets' "
            f"labels. Tiles, after random under-sampling to equal classes: {sizes}.",
        ),
        "Options chosen without target labels": (
            label_free_predictions,
            f"Of the same sets, the one that {SEARCH.validator} picks in each direction.",
        ),
    }
    sections = [
        Section(
            title,
            f"{text} Mean accuracy / kappa (%) of 12 directions.",
            [_build_summary_table({key: compute_scores(selected[key]) for key in selected})],
        )
        for title, (selected, text) in selections.items()
    ]
    baseline_accuracies = compute_scores(oracle_predictions[L2_Z_SCORE, METHODS[0]])[:, 0]
    gains = {
        method: compute_scores(oracle_predictions[L2_Z_SCORE, method])[:, 0] - baseline_accuracies
        for method in METHODS[1:]
    }
    # The study has no confidence intervals, so no loss is marked as significant.
    figure = figures.plot_transfer_gains(
        {
            method: dict(zip(task.directions, method_gains, strict=True))
            for method, method_gains in gains.items()
        }
    )
    sections.append(
        Section("Transfer", f"Points of accuracy over no adaptation, with {L2_Z_SCORE}.", [figure])
    )
    return [
        *sections,
        _build_source_section(
            oracle_predictions[L2_Z_SCORE, "tca"],
            counties,
            {name: features[L2_Z_SCORE, name] for name in counties},
        ),
    ]


def _build_summary_table(scores: Mapping[tuple[str, str], Floats]) -> Table:
    """Tabulate `scores`, which maps (normalization, method) to [directions, 2]."""
    rows = []
    for method in METHODS:
        means = np.array([scores[name, method].mean(0) for name in NORMALIZATIONS])
        negative_transfer_count = sum(
            (scores[name, method] < scores[name, METHODS[0]])[:, 0].sum() for name in NORMALIZATIONS
        )
        case_count = len(NORMALIZATIONS) * len(scores[L2_Z_SCORE, method])
        cells = ["{:.1f} / {:z.1f}".format(*pair) for pair in (*means, means.mean(0))]
        rows.append([method, *cells, f"{negative_transfer_count} of {case_count}"])
    return Table(["method", *NORMALIZATIONS, "mean", "negative transfers"], rows)


def _build_source_section(
    predictions: Mapping[Direction, Ints],
    counties: Mapping[str, LabeledFeatures],
    features: Mapping[str, Floats],
) -> Section:
    """Plot which tiles of each target are classified correctly from which sources."""
    correct_masks = {
        name: {
            direction.source: predicted == county.y
            for direction, predicted in predictions.items()
            if direction.target == name
        }
        for name, county in counties.items()
    }
    point_clouds = {}
    for name, masks in correct_masks.items():
        correct_counts = np.sum(list(masks.values()), axis=0)
        group_names = np.array([f"only {source}" for source in masks])
        groups = group_names[np.argmax(list(masks.values()), 0)]
        point_clouds[name] = figures.PointCloud(
            features[name], np.where(correct_counts == 1, groups, figures.OTHERS)
        )
    text = (
        f"Target tiles that TCA gets right from each source, with {L2_Z_SCORE} and the paper's "
        "choice."
    )
    return Section(
        "What each source adds",
        text,
        [figures.plot_venn_diagrams(correct_masks), figures.plot_projections(point_clouds)],
    )
