"""Implements histogram matching between whole domains."""

from dataclasses import replace
from math import ceil

import numpy as np
import torch
from torch import Tensor

from geoshift.methods import Card, Family, Method, Need, Pool, Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.tasks.core.arrays import Floats

QUANTILE_COUNT = 1024
MAX_SAMPLED_VALUES = 2**22


class HistogramMatching(Method):
    """Match the histogram of each band of the whole source to that of the whole target."""

    card = Card(
        name="histogram-matching",
        paper="Gonzalez and Woods, Digital Image Processing, as Xu et al., 2022 use it",
        family=Family.GENERATIVE,
        needs={Need.RESTYLING},
        departures="The histograms are 1024 quantiles of a sample of each domain.",
    )
    traits = replace(Method.traits, trains_network=False)

    @classmethod
    def stages(cls, options: Method.Options) -> list[Stage]:
        return [Stage(cls, options, share=0, translates=True), Stage(SourceOnly)]

    def fit_predictor(self) -> None:
        self.source_quantiles = estimate_quantiles(self.source.scene)
        self.target_quantiles = estimate_quantiles(self.target)

    def translate(self, images: Tensor) -> Tensor:
        bands = images.movedim(1, 0).cpu().numpy()
        matched = np.stack(
            list(map(match_quantiles, bands, self.source_quantiles, self.target_quantiles))
        )
        return torch.from_numpy(matched).to(images).movedim(0, 1)


def estimate_quantiles(pool: Pool) -> Floats:
    """Return quantiles [bands, QUANTILE_COUNT], estimated from random pixels of every sample."""
    stride = len(pool) * pool.take(np.arange(1)).numel() // MAX_SAMPLED_VALUES + 1
    rng, samples = np.random.default_rng(0), []
    for images in pool.iterate_chunks():
        pixels = images.movedim(1, -1).flatten(0, -2).cpu().numpy()
        samples.append(pixels[rng.choice(len(pixels), ceil(len(pixels) / stride), replace=False)])
    values = np.concatenate(samples).astype(float)
    return np.asarray(
        np.quantile(values[~np.isnan(values[:, 0])], np.linspace(0, 1, QUANTILE_COUNT), 0).T
    )


def match_quantiles(values: Floats, source_quantiles: Floats, target_quantiles: Floats) -> Floats:
    """Map one band's `values` from `source_quantiles` to `target_quantiles` by interpolation.

    A value that spans several source quantiles maps to the middle of the corresponding target
    quantiles. NaN is preserved.
    """
    unique_quantiles, first_indices, counts = np.unique(
        source_quantiles, return_index=True, return_counts=True
    )
    matched = np.interp(values, unique_quantiles, target_quantiles[first_indices + counts // 2])
    return np.where(np.isnan(values), np.nan, matched)
