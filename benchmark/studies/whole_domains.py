"""The classical protocol trains on the whole labeled source and scores the whole target."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from joblib import Parallel, cpu_count, delayed, parallel_config

from geoshift.benchmark.data.domain_store import open_store
from geoshift.benchmark.data.feature_store import open_feature_store
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.inference import get_predicted_classes, predict_pool
from geoshift.benchmark.training.pipeline import train_stages
from geoshift.methods import Method, Pool
from geoshift.methods.pool import LabelledPool
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.tasks.config.task import Task
from geoshift.tasks.config.track import ClassifierName, Track
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.core.schema import Schema
from geoshift.tasks.kinds.classification import Classification

CPU = torch.device("cpu")


class LabeledFeatures(NamedTuple):
    """The feature vectors `X` [N, D] of one domain, and their class indices `y` [N]."""

    X: Floats
    y: Ints

    def select_rows(self, indices: Ints) -> "LabeledFeatures":
        return LabeledFeatures(self.X[indices], self.y[indices])

    def to_pool(self) -> LabelledPool:
        return LabelledPool.from_arrays(self.X, self.y, CPU)


def read_domains(task: Task, data_root: Path | None) -> dict[str, LabeledFeatures]:
    """Return each domain's features on the task's frozen track, with all splits together."""
    track, domains = task.tracks["frozen"], {}
    for name in task.domains:
        store = open_feature_store(
            open_store(task, name, track.size, data_root), track, task.band_names, CPU
        )
        labels = store.samples.labels
        domains[name] = LabeledFeatures(store.read(np.arange(len(labels))).astype(float), labels)
    return domains


def build_whole_domain_inputs(
    source: LabeledFeatures, target: Floats, classifier: ClassifierName
) -> TrainingInputs:
    """Build training inputs that pass the feature vectors to the method without z-scoring."""
    track = {"mode": "frozen", "backbone": "spectra", "z_scores": False, "classifier": classifier}
    return TrainingInputs(
        kind=Classification(int(source.y.max()) + 1),
        track=Track.model_validate(track),
        bands=[],
        seed=0,
        source=source.to_pool(),
        target=Pool(target.__getitem__, len(target), CPU),
        source_key=compute_digest("no stage of a classifier's track is cached"),
        target_key="",
    )


def train_and_predict(method: type[Method], options: Schema, inputs: TrainingInputs) -> Ints:
    """Train `method`, and return the predicted class of each target sample."""
    model = train_stages(method.stages(options), inputs, TrainingHistory())
    return predict_target_classes(model, inputs)


def predict_target_classes(model: Method, inputs: TrainingInputs) -> Ints:
    predictions = predict_pool(model, inputs.target, inputs.seed)
    return get_predicted_classes(predictions)


def run_in_parallel(
    function: Callable[..., Any],
    cases: Sequence[tuple[Any, ...]],
    log_message: Callable[[str], None],
) -> list[Any]:
    """Return `function(*case)` for each of `cases`, in order, using one process per CPU core."""
    results = []
    with parallel_config("loky", inner_max_num_threads=1):
        parallel = Parallel(min(cpu_count(), len(cases)), return_as="generator")
        for result in parallel(delayed(function)(*case) for case in cases):
            results.append(result)
            log_message(f"[{len(results)}/{len(cases)}]")
    return results
