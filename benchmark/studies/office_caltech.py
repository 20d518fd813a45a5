"""Compare classical methods on Office-Caltech10's SURF features with their published means."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize, scale
from sklearn.svm import SVC

from geoshift.benchmark.studies.whole_domains import (
    LabeledFeatures,
    build_whole_domain_inputs,
    read_domains,
    run_in_parallel,
    train_and_predict,
)
from geoshift.benchmark.visualization.page import Section, Table
from geoshift.methods.classical.coral import CORALAligner
from geoshift.methods.registry import load_method
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.config.track import ClassifierName
from geoshift.tasks.core.arrays import Floats, Ints


class Experiment(NamedTuple):
    """The configuration of one row of the study's table."""

    method: str
    # In percent: the mean of 12 directions, quoted from the tables of jindongwang/transferlearning.
    published_accuracy: float
    options: Mapping[str, Any] = {}
    unit_length: bool = False  # L2-normalize the rows first; JDA, TJM and JGSA do so themselves
    classifier: ClassifierName | None = "1-nn"  # None selects `predict_with_reference_coral`


# JDA, TJM, JGSA and CORAL have their papers' options as defaults. PCA is as in the JDA paper's
# table, and TCA, GFK and SA as in the JGSA paper's, for which only the dimension is known.
EXPERIMENTS = {
    "1-NN": Experiment("source-only", 31.37),
    "PCA": Experiment("pca", 39.79, {"dimensions": 100}, unit_length=True),
    "TCA": Experiment("tca", 43.26, {"dimensions": 30, "kernel": "linear"}, unit_length=True),
    "GFK": Experiment("gfk", 43.13, {"dimensions": 30}, unit_length=True),
    "SA": Experiment("sa", 44.72, {"dimensions": 30}, unit_length=True),
    "JDA": Experiment("jda", 46.31),
    "TJM": Experiment("tjm", 46.33),
    "JGSA": Experiment("jgsa", 50.05),
    "linear SVM": Experiment("source-only", 41.72, classifier="linear-svm"),
    "CORAL": Experiment("coral", 48.82, classifier=None),
    "CORAL, plain linear SVM": Experiment("coral", 48.82, classifier="linear-svm"),
}


def predict_with_reference_coral(source: Floats, labels: Ints, target: Floats) -> Ints:
    """Predict the target's classes as the script of CORAL's authors does.

    The script transforms only one side of the SVM's training kernel, and the paper both.
    """
    aligned_source = CORALAligner().fit_transform(source, None, target)
    svm = GridSearchCV(SVC(kernel="precomputed"), {"C": np.logspace(-3, 4, 8)}, cv=2)
    return np.asarray(svm.fit(aligned_source @ source.T, labels).predict(target @ aligned_source.T))


def compute_accuracy(
    experiment: Experiment, source: LabeledFeatures, target: LabeledFeatures
) -> float:
    """Run `experiment` in one direction, and return the target accuracy in percent."""
    source_features, target_features = (
        normalize(scale(X)) if experiment.unit_length else scale(X) for X, _ in (source, target)
    )
    if experiment.classifier is None:
        predicted = predict_with_reference_coral(source_features, source.y, target_features)
    else:
        method = load_method(experiment.method)
        inputs = build_whole_domain_inputs(
            LabeledFeatures(source_features, source.y), target_features, experiment.classifier
        )
        predicted = train_and_predict(method, method.Options(**experiment.options), inputs)
    return 100 * float(np.mean(predicted == target.y))


def run_study(
    data_root: Path | None, log_message: Callable[[str], None], runs_directory: Path
) -> list[Section]:
    """Run the study, and return its report's sections. Nothing is saved in `runs_directory`."""
    task = load_task("office-caltech")
    domains = read_domains(task, data_root)
    cases = [
        (experiment, domains[source], domains[target])
        for experiment in EXPERIMENTS.values()
        for source, target in task.directions
    ]
    scores = np.reshape(
        run_in_parallel(compute_accuracy, cases, log_message), (len(EXPERIMENTS), -1)
    )
    direction_names = [f"{source[0]}->{target[0]}".upper() for source, target in task.directions]
    rows = [
        [
            name,
            *(f"{mean:.2f}" for mean in (accuracies.mean(), experiment.published_accuracy)),
            f"{accuracies.mean() - experiment.published_accuracy:+z.2f}",
            *(f"{accuracy:.1f}" for accuracy in accuracies),
        ]
        for (name, experiment), accuracies in zip(EXPERIMENTS.items(), scores, strict=True)
    ]
    text = (
        "Accuracy (%). All of the source is labelled, and all of the target scored. Each histogram "
        "is divided by its sum, and each feature z-scored within its domain. The published means "
        "are quoted from secondary tables."
    )
    table = Table(["method", "mean", "published", "difference", *direction_names], rows)
    return [Section("Office-Caltech10, SURF", text, [table])]
