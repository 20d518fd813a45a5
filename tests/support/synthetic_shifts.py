"""In-memory synthetic domain shifts, and measurements of a method's effect on them."""

import numpy as np
import synthetic_tasks
import torch

from geoshift.tasks.kinds import load_kind

LABELS = np.arange(300) % 3
CENTROIDS = 3 * np.array([[1, 0], [-0.5, 0.87], [-0.5, -0.87]])
MASKS = np.random.default_rng(1).integers(0, 3, (48, 2, 2)).repeat(8, 1).repeat(8, 2).astype("int8")
SMALL_UNET = {**synthetic_tasks.TINY_RESNET, "size": 16, "decoder": "unet", "stride": 8, "width": 8}
# Separate passes would remove a color cast by themselves, and leave no effect to measure.
SMALL_UNET |= {"batch_norm": "joint"}


def make_blob_inputs(shift_target, cluster_std=0.6, **track_overrides):
    """Return three 2D Gaussian clusters per domain, with `shift_target` applied to the target."""
    rng = np.random.default_rng(0)
    source, target = CENTROIDS[LABELS] + cluster_std * rng.standard_normal((2, 300, 2))
    track = {"iterations": 200, "batch": 48, "bottleneck": 16} | track_overrides
    return synthetic_tasks.make_training_inputs(source, LABELS, shift_target(target), **track)


def shift_points(points):
    return points + np.array([2.8, 0])


def rotate_points(points, degrees=48):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return points @ np.array([[cos, sin], [-sin, cos]])


def make_patch_inputs(shift_target, **track_overrides):
    """Return 8 x 8 RGB patches whose classes differ in both color and texture.

    The texture still identifies the class after `shift_target` has changed the colors.
    """
    rng = np.random.default_rng(0)
    textures = np.stack(
        [np.indices((8, 8))[0] % 2, np.indices((8, 8)).sum(0) % 2, np.indices((8, 8))[0] // 4]
    )
    clean = 0.2 * textures[LABELS, ..., None] + 0.2 * np.eye(3)[LABELS, None, None]
    source, target = 0.2 + clean + 0.03 * rng.standard_normal((2, 300, 8, 8, 3))
    return synthetic_tasks.make_training_inputs(
        source, LABELS, shift_target(target), **{"iterations": 60, "batch": 16} | track_overrides
    )


def make_field_inputs(shift_target, kind="segmentation", **track_overrides):
    """Return 16 x 16 tiles of four square crop fields. Each class has a color and a texture."""
    rows, columns = np.indices((16, 16))
    textures = np.choose(MASKS, [rows % 2, (rows + columns) % 2, columns % 2])
    clean = 0.1 * textures[..., None] + 0.2 * np.eye(3)[MASKS]
    noise = 0.03 * np.random.default_rng(0).standard_normal((2, *clean.shape))
    source, target, labels = 0.2 + clean + noise[0], shift_target(0.2 + clean + noise[1]), MASKS
    if kind == "change":  # the first date is bare ground, and fields of class 0 stay unchanged
        labels = (MASKS > 0).astype("int8")
        source, target = (
            np.concatenate([before, np.where(labels[..., None], after, before - date_noise)], -1)
            for before, after, date_noise in zip(
                0.2 + noise, (source, target), noise[::-1], strict=True
            )
        )
    track = SMALL_UNET | {"iterations": 60, "batch": 4} | track_overrides
    return synthetic_tasks.make_training_inputs(
        source, labels, target, load_kind(kind)(int(labels.max()) + 1), **track
    )


def compute_target_accuracy(model, inputs):
    """Return the accuracy against `LABELS` or `MASKS`, whichever has the target's length."""
    return synthetic_tasks.compute_accuracy(
        model, inputs, LABELS if len(inputs.target) == len(LABELS) else MASKS
    )


def compute_accuracy_gain(method, inputs, ablation=None, **options):
    """Return the target accuracy of `method` with `options`, minus that of a baseline.

    The baseline is `method` with the options `ablation`, or source-only if that is None.
    """
    baseline = (
        synthetic_tasks.train_method("source-only", inputs)
        if ablation is None
        else synthetic_tasks.train_method(method, inputs, **ablation)
    )
    adapted = synthetic_tasks.train_method(method, inputs, **options)
    return compute_target_accuracy(adapted, inputs) - compute_target_accuracy(baseline, inputs)


@torch.no_grad()
def compute_domain_outputs(model, inputs):
    """Return the network's outputs for the entire source pool and the entire target pool."""
    pools = inputs.source, inputs.target
    return [model.eval().network(pool.take(np.arange(len(pool)))) for pool in pools]


def measure_ablation(measure, method, inputs, ablation, **options):
    """Return `measure(model)` after training with `options`, and with `options | ablation`."""
    with torch.enable_grad():
        models = [
            synthetic_tasks.train_method(method, inputs, **options | overrides).eval()
            for overrides in ({}, ablation)
        ]
    with torch.no_grad():
        return [float(measure(model)) for model in models]


def compute_domain_distance(source, target):
    """Return the distance between the mean features, relative to the source standard deviation."""
    source_features, target_features = (
        output.units.features[output.units.valid > 0] for output in (source, target)
    )
    distance = (source_features.mean(0) - target_features.mean(0)).norm()
    return distance / source_features.std(0).norm()
