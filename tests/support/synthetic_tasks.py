"""Small synthetic tasks, as files and as in-memory arrays, and helpers to train on them."""

import re

import numpy as np
import torch
import yaml
from PIL import Image

from geoshift.benchmark.planning.run import CodeIdentity, DataIdentity, RunIdentity
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.inference import predict_pool
from geoshift.benchmark.training.pipeline import train_stages
from geoshift.leaderboard.record import load_record
from geoshift.methods import Need, Pool
from geoshift.methods.registry import list_method_names, load_method
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.kinds.change import Change
from geoshift.tasks.kinds.classification import Classification

CPU = torch.device("cpu")
IDENTITY = RunIdentity(CodeIdentity("0" * 16, "0" * 16, {}), DataIdentity("0" * 16, "0" * 16), "")
CLASSES = ["crop", "forest", "water"]
BASE_TRACK = {
    "bottleneck": 8,
    "optimizer": {"name": "sgd", "lr": 0.05},
    "iterations": 6,
    "batch": 8,
}
TRANSLATOR = {"width": 4, "downsamples": 1, "blocks": 1, "iterations": 4, "batch": 4}
TRANSLATOR["optimizer"] = {"name": "adamw", "lr": 0.01, "momentum": 0.5, "schedule": "linear"}
FINETUNE = {**BASE_TRACK, "mode": "finetune", "translator": TRANSLATOR}
FROZEN = {**BASE_TRACK, "mode": "frozen"}
TINY_RESNET = {"backbone": "test_resnet", "pretrained": False, "size": 32}
TINY_SPECTRAL_SPATIAL = {"backbone": "spectral-spatial", "width": 2}
# `--method` compares a method's outputs with source-only's, and label audits must flag target-only.
CONTROL_METHODS = ["source-only", "target-only"]
selected_method = None  # the value of pytest's `--method`, set before collection


def write_scenes(directory, suffix=".png"):
    """Write an RGB scene classification task with a darker south domain, and return its file."""
    rng = np.random.RandomState(0)
    for domain, gain in ("north", 1.0), ("south", 0.6):
        for label, name in enumerate(CLASSES):
            (directory / domain / name).mkdir(parents=True)
            for index in range(12):
                pixels = gain * (rng.uniform(0, 150, (20, 20, 3)) + 100 * np.eye(3)[label])
                Image.fromarray(pixels.astype(np.uint8)).save(
                    directory / domain / name / f"{name}{index}{suffix}"
                )
    augment = {"dihedral": True, "min_area": 0.6}
    return write_task(
        directory,
        domains={
            domain: {"reader": "class-folders", "path": f"./{domain}"}
            for domain in ("north", "south")
        },
        tracks={
            "frozen": FROZEN | TINY_RESNET,
            "finetune": FINETUNE | TINY_RESNET | {"augment": augment},
        },
    )


def write_cubes(directory):
    """Write a 10-band pixel classification task with a gamma shift, and return its file."""
    rng = np.random.RandomState(0)
    directory.mkdir()
    spectra, domains = rng.uniform(0.2, 0.8, (4, 10)), {}
    for name, gamma in ("north", 1.0), ("south", 0.7):
        labels = rng.randint(0, 4, (12, 12)).repeat(2, 0).repeat(2, 1)
        np.save(
            directory / f"{name}.npy",
            (spectra[labels] + rng.uniform(0, 0.3, (24, 24, 10))) ** gamma,
        )
        np.save(directory / f"{name}_gt.npy", labels)
        domains[name] = {
            "reader": "cube",
            "path": f"./{name}.npy",
            "labels": f"./{name}_gt.npy",
            "classes": {label: index for index, label in enumerate(CLASSES, 1)},
        }
    return write_task(
        directory,
        domains=domains,
        bands=10,
        patch=3,
        split={"block": 6},
        tracks={
            "frozen": FROZEN | {"backbone": "spectra"},
            "finetune": FINETUNE | TINY_SPECTRAL_SPATIAL | {"augment": {"dihedral": True}},
        },
    )


def write_task(directory, **overrides):
    """Write a closed-set classification task file with these top-level keys, and return it."""
    task = {"name": "toy", "version": 1, "kind": "classification", "setting": "closed"}
    task |= {"transductive": True, "classes": CLASSES, **overrides}
    (directory / "task.yaml").write_text(yaml.safe_dump(task))
    return directory / "task.yaml"


def list_tested_methods():
    """Return all method names, or under `--method` the selected one and `CONTROL_METHODS`."""
    return sorted({selected_method, *CONTROL_METHODS}) if selected_method else list_method_names()


def list_methods_for_kind(kind):
    """Return the tested methods that run on a closed-set task of `kind` without paired pixels."""
    cards = [load_method(name).card for name in list_tested_methods()]
    return [
        card.name
        for card in cards
        if kind in card.kinds and "closed" in card.settings and Need.TWINS not in card.needs
    ]


def edit_yaml(file, mutate):
    """Apply `mutate` to the parsed content of `file`, write it back, and return `file`."""
    content = yaml.safe_load(file.read_text())
    mutate(content)
    file.write_text(yaml.safe_dump(content))
    return file


def read_predictions(output_directory):
    """Return the predictions of a sweep by (track, method name), with samples sorted by file name.

    A value is the class probabilities, or for a dense kind all maps flattened and concatenated.
    """
    predictions = {}
    for file in output_directory.rglob("predictions.npz"):
        track, entry = file.parts[-4:-2]
        with np.load(file) as archive:
            order = np.argsort([name.rpartition("/")[2] for name in archive["names"]])
            if "probabilities" in archive:
                values = archive["probabilities"][order]
            else:
                values = np.concatenate([archive[str(row)].ravel() for row in order])
            predictions[track, entry.rpartition("-")[0]] = values
    return predictions


def read_results(output_directory):
    """Return each run's (record, prediction bytes, analysis), without its cost and identity."""
    results = {}
    for file in output_directory.rglob("record.json"):
        with np.load(file.with_name("predictions.npz")) as archive:
            arrays = {name: archive[name].tobytes() for name in archive}
        record = load_record(file).model_dump(exclude={"cost", "identity"})
        # Drop the entry hash from the key, since it differs between a cluster and a local machine.
        results[re.sub("-[0-9a-f]{10}/", "/", file.relative_to(output_directory).as_posix())] = (
            record,
            arrays,
            file.with_name("analysis.json").read_text(),
        )
    assert len(results) == len(list(output_directory.rglob("record.json"))) > 0
    return results


def make_pool(array):
    """Wrap `array`, which has the bands on the last axis."""
    return Pool(np.asarray(array, np.float32).__getitem__, len(array), CPU)


def make_training_inputs(source, labels, target, kind=None, **track_overrides):
    """Wrap arrays with the bands last. Vectors get a frozen track, and images a finetune track."""
    default_track = (
        FROZEN | {"backbone": "spectra"} if source.ndim == 2 else FINETUNE | TINY_SPECTRAL_SPATIAL
    )
    band_count = source.shape[-1] // (2 if isinstance(kind, Change) else 1)
    return TrainingInputs(
        kind=kind or Classification(int(labels.max()) + 1),
        track=Track(**default_track | track_overrides),
        bands=["red", "green", "blue"] if band_count == 3 else list(map(str, range(band_count))),
        seed=0,
        source=make_pool(source).with_labels(labels.__getitem__),
        target=make_pool(target),
        source_key=compute_digest(source.tolist(), labels.tolist()),
        target_key=compute_digest(target.tolist()),
    )


def train_method(method, inputs, history=None, **options):
    """Train all stages of `method`, a name or a class, and return the last stage's module."""
    method = load_method(method) if isinstance(method, str) else method
    return train_stages(
        method.stages(method.Options(**options)), inputs, history or TrainingHistory()
    )


def predict_probabilities(model, inputs):
    """Return the prediction values for the entire target pool."""
    return torch.cat([chunk.values for chunk in predict_pool(model, inputs.target, 0)])


def compute_accuracy(model, inputs, target_labels):
    return float((predict_probabilities(model, inputs).argmax(-1).numpy() == target_labels).mean())
