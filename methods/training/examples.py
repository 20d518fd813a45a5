"""Placeholder data, from which a method's modules can be built before its weights are loaded."""

from typing import TypedDict

import numpy as np
import torch

from geoshift.methods.pool import LabelledPool
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.tasks.config.track import Track
from geoshift.tasks.kinds.base import Kind
from geoshift.tasks.kinds.torch_formats import build_torch_format

MIN_SAMPLE_COUNT = 4


class DataShape(TypedDict):
    """The properties of the data that the shapes of a method's parameters may depend on."""

    sample: list[int]  # the shape of one sample, with the channels first
    source_count: int  # the number of source domains


def make_example_inputs(
    kind: Kind, track: Track, bands: list[str], shape: DataShape, seed: int, device: torch.device
) -> TrainingInputs:
    """Return inputs of a few random samples, which serve as every pool."""
    count = max(MIN_SAMPLE_COUNT, shape["source_count"])
    images = torch.rand(count, *shape["sample"], generator=torch.Generator().manual_seed(0))
    torch_format = build_torch_format(type(kind).__name__.lower(), kind.class_count)
    pool = LabelledPool.from_arrays(
        images.movedim(1, -1).contiguous().numpy(),
        torch_format.make_example_labels(images).contiguous().numpy(),
        device,
    )
    return TrainingInputs(
        kind=kind,
        track=track,
        bands=bands,
        seed=seed,
        source=pool,
        target=pool.select_first(count),
        shots=pool,
        domains=np.arange(count) % shape["source_count"],
    )
