"""Loading of torchgeo's pretrained weights, with their bands and normalization."""

import re
from typing import Any

import timm
import torch
from timm.models.vision_transformer import checkpoint_filter_fn

from geoshift.tasks.config.bands import LANDSAT_8, LANDSAT_TM, RGB, SENTINEL_2
from geoshift.tasks.core.errors import make_unknown_name_error
from geoshift.tasks.readers.torchgeo_sets import import_torchgeo


def find_weights(name: str) -> Any:
    """Return the enum member for a name such as ResNet50_Weights.SENTINEL2_ALL_MOCO.

    Returns None if `name` does not have that form.
    """
    enum_name, _, member_name = name.partition(".")
    if not enum_name.endswith("_Weights"):
        return None
    models = import_torchgeo("models")
    enum_names = [key for key in dir(models) if re.fullmatch(r"(ResNet|ViT)\w+_Weights", key)]
    available = {str(weights): weights for key in enum_names for weights in getattr(models, key)}
    if f"{enum_name}.{member_name}" not in available:
        raise make_unknown_name_error("backbone", name, available)
    return available[name]


def get_architecture(weights: Any) -> str:
    """Return the name of the timm model that `weights` belong to."""
    family = type(weights).__name__.removesuffix("_Weights").lower()
    # The metadata of some ResNet-50 weights incorrectly gives resnet18.
    return family if family.startswith("resnet") else str(weights.meta["model"])


def load_backbone(weights: Any, options: dict[str, Any]) -> Any:
    """Build a timm model with `weights`, and put `bands`, `mean` and `std` in its `pretrained_cfg`.

    Args:
        options: Keyword arguments of `timm.create_model`.
    """
    bands, scale = _get_bands_and_scale(weights)
    model: Any = timm.create_model(
        get_architecture(weights), in_chans=len(bands), num_classes=0, **options
    )
    state_dict = weights.get_state_dict(progress=False, weights_only=True)
    if "pos_embed" in state_dict:
        state_dict = checkpoint_filter_fn(state_dict, model)  # resizes the position embedding
    if missing_keys := model.load_state_dict(state_dict, strict=False).missing_keys:
        raise ValueError(f"the weights lack {missing_keys[0]}")
    # `weights.transforms` is affine in each band, so two constant images determine it.
    output_at_zero, output_at_one = (
        weights.transforms(torch.full((1, len(bands), 256, 256), value, dtype=torch.float64))
        for value in (0, scale)
    )
    offset, gain = output_at_zero[0, :, 0, 0], (output_at_one - output_at_zero)[0, :, 0, 0]
    model.pretrained_cfg = model.pretrained_cfg | {
        "bands": bands,
        "mean": (-offset / gain).tolist(),
        "std": (1 / gain).tolist(),
    }
    return model


def _get_bands_and_scale(weights: Any) -> tuple[list[str], float]:
    """Return the band names, and the pretraining value that corresponds to a scaled input of 1."""
    names_by_id, scale = {}, 255.0
    if weights.name.startswith("SENTINEL2"):
        # Sentinel-2 reflectance is stored multiplied by 10,000.
        names_by_id, scale = SENTINEL_2, 255 if "RGB_SATLAS" in weights.name else 10_000
    elif weights.name.startswith("SENTINEL1"):
        scale = 1  # decibels
    elif weights.name.startswith("LANDSAT"):
        names_by_id = LANDSAT_8 if "OLI" in weights.name else LANDSAT_TM
    band_ids = [re.sub("^(SR_)?B0?", "B", band.upper()) for band in weights.meta.get("bands", [])]
    return [names_by_id.get(band_id, band_id.lower()) for band_id in band_ids] or RGB, scale
