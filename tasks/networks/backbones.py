"""Backbones with the interface of timm models, adapted to any set of bands."""

import hashlib
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn

from geoshift.tasks.config.bands import RGB
from geoshift.tasks.config.track import HUB_PREFIX, Track
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.imports import Definition, import_definition, is_import_path
from geoshift.tasks.networks import torchgeo_weights
from geoshift.tasks.networks.checkpoint_files import load_checkpoint_backbone
from geoshift.tasks.networks.small_maps import replace_convolutions
from geoshift.tasks.networks.user_modules import build_user_backbone, build_user_module


class _ModelSpec(NamedTuple):
    """The keys of a track that determine its timm model."""

    name: str
    architecture: str | None
    size: int | None
    output_stride: int | None


def build_timm_backbone(track: Track, bands: list[str]) -> Any:
    """Build the track's backbone with a stem for `bands`.

    Returns:
        A timm model whose `pretrained_cfg` holds the `mean` and `std` that its weights expect, with
        one value per band. They are absent if the weights expect no particular normalization.
    """
    if is_import_path(track.backbone):
        return build_user_backbone(track.backbone, len(bands), track.size)
    if track.pretrained:
        model = deepcopy(_load_pretrained(track)[0])
    else:
        model = _create_model(_get_model_spec(track), pretrained=False)
    config = model.pretrained_cfg
    if band_count := config.get("band_count"):  # a checkpoint that names no bands
        if band_count != len(bands):
            raise GeoshiftError(
                f"The weights of '{track.backbone}' are for {band_count} bands, not {len(bands)}."
            )
        model.pretrained_cfg = {key: config[key] for key in config.keys() - {"mean", "std"}}
        return model
    pretrained_bands = config.get("bands", RGB)
    if bands != pretrained_bands:
        stem = config["first_conv"]
        for layer_name in [stem] if isinstance(stem, str) else stem:
            layer = model.get_submodule(layer_name)
            filters = remap_bands(layer.weight.detach(), pretrained_bands, bands, 1)
            # The rescaling approximately preserves the stem's response to a gray image.
            filters = filters * len(pretrained_bands) / len(bands)
            layer.weight, layer.in_channels = nn.Parameter(filters), len(bands)
    normalization = {
        key: remap_bands(torch.tensor(config[key]), pretrained_bands, bands)
        for key in ("mean", "std")
    }
    model.pretrained_cfg = config | normalization
    if not track.lora:  # peft would build its 1 x 1 layers from the replacement class
        replace_convolutions(model)
    return model


def hash_pretrained_weights(track: Track, bands: list[str]) -> str | None:
    """Hash the values of the backbone's weights, since a file or a hub's tag can be replaced."""
    if is_import_path(track.backbone):
        return _hash_user_backbone(track.backbone, len(bands), import_definition(track.backbone))
    return _load_pretrained(track)[1] if track.uses_timm and track.pretrained else None


def list_user_factories(track: Track) -> list[Definition]:
    """Return the user's functions that build the network: by import path, or through timm."""
    factories = list(map(import_definition, track.import_paths))
    name = (track.architecture or track.backbone).partition(".")[0]
    if track.uses_timm and timm.is_model(name):
        factory = timm.model_entrypoint(name)
        factories += [] if factory.__module__.startswith("timm.") else [factory]
    return factories


def _get_model_spec(track: Track) -> _ModelSpec:
    output_stride = track.stride if track.dilated else None
    size = None if track.uses_patch_features else track.size  # the extractor sets the input size
    return _ModelSpec(track.backbone, track.architecture, size, output_stride)


def remap_bands(
    values: Tensor, pretrained_bands: list[str], bands: list[str], axis: int = 0
) -> Tensor:
    """Reindex `axis` from `pretrained_bands` to `bands` by name. New bands get the mean slice."""
    slices = dict(zip(pretrained_bands, values.unbind(axis), strict=True))
    return torch.stack([slices.get(band, values.mean(axis)) for band in bands], axis)


def _load_pretrained(track: Track) -> tuple[Any, str]:
    # The factories are part of the cache key, because reloading the user's module creates new ones.
    cache_key: list[object] = [*list_user_factories(track)]
    if track.uses_checkpoint_file:
        if not (file := Path(track.backbone)).is_file():
            raise GeoshiftError(f"The checkpoint file {file} of `backbone` does not exist.")
        cache_key += [file.resolve(), file.stat().st_mtime_ns, file.stat().st_size]
    return _load_pretrained_cached(_get_model_spec(track), *cache_key)


@lru_cache(maxsize=8)
def _load_pretrained_cached(spec: _ModelSpec, *_cache_key: object) -> tuple[Any, str]:
    """Load a model once per sweep, and return it with the SHA-256 of its weights."""
    # A cache miss must not consume more random numbers than a cache hit.
    with torch.random.fork_rng(devices=[]):
        model = _create_model(spec, pretrained=True)
    return model, _hash_weights(model)


@lru_cache(maxsize=8)
def _hash_user_backbone(path: str, band_count: int, _factory: Definition) -> str:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # only the weights that it loads can then differ
        return _hash_weights(build_user_module(path, in_channels=band_count))


def clear_weight_hashes() -> None:
    """Build the user's backbones again when they are next hashed, since they may read files."""
    _hash_user_backbone.cache_clear()


def _hash_weights(model: nn.Module) -> str:
    hasher = hashlib.sha256()
    for tensor in model.state_dict().values():
        hasher.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())
    return hasher.hexdigest()


def _create_model(spec: _ModelSpec, pretrained: bool) -> Any:
    name, is_on_hub = spec.name, spec.name.startswith(HUB_PREFIX)
    weights = None if spec.architecture or is_on_hub else torchgeo_weights.find_weights(name)
    architecture = torchgeo_weights.get_architecture(weights) if weights else spec.architecture
    architecture = architecture or name
    if not (is_on_hub or timm.is_model(architecture)):
        raise GeoshiftError(
            f"Unknown backbone '{architecture}'. Use spectra, bic, spectral-spatial, a name in "
            "timm.list_pretrained(), or torchgeo's, as in ResNet50_Weights.SENTINEL2_ALL_MOCO."
        )
    try:
        config = _get_pretrained_config(architecture)
        options: dict[str, Any] = (
            {"output_stride": spec.output_stride} if spec.output_stride else {}
        )
        if config.get("fixed_input_size") and spec.size:
            options["img_size"] = spec.size
        if spec.architecture:
            model: Any = load_checkpoint_backbone(Path(name), architecture, **options)
        elif weights and pretrained:
            model = torchgeo_weights.load_backbone(weights, options)
        else:
            model = timm.create_model(architecture, pretrained, num_classes=0, **options)
    except GeoshiftError:
        raise
    except Exception as error:  # the hub client raises library-specific exception types
        advice = (
            f"The file must hold the tensors of a {architecture}, and no other objects."
            if spec.architecture
            else "Check its tag, and that huggingface.co can be reached."
        )
        cause = " ".join(str(error).split())[:300]
        raise GeoshiftError(f"The backbone '{name}' cannot be loaded ({cause}). {advice}") from None
    if not hasattr(model, "forward_intermediates"):
        raise GeoshiftError(f"timm gives no feature maps for '{name}'. Choose another backbone.")
    return model


def _get_pretrained_config(name: str) -> dict[str, Any]:
    if name.startswith(HUB_PREFIX):
        return dict(timm.models.load_model_config_from_hf(name.removeprefix(HUB_PREFIX))[0])
    config = timm.get_pretrained_cfg(name)
    return config.to_dict() if config else {}
