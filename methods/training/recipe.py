"""The network and optimizer of a method that is trained outside a sweep."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import torch
from pydantic import BaseModel, Field
from torch import nn

from geoshift.methods.card import ESTIMATOR_FAMILIES, Card
from geoshift.methods.training.examples import DataShape
from geoshift.methods.training.seeding import seed_torch
from geoshift.tasks.config.bands import RGB, Bands, get_band_names
from geoshift.tasks.config.kind_specs import KINDS, KindName
from geoshift.tasks.config.needs import SUPPORTED_NEEDS_BY_KIND, Need
from geoshift.tasks.config.track import SPECTRA, SPECTRAL_SPATIAL, Track
from geoshift.tasks.config.validation import CLASS_COUNT_RANGES
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error, validate_model
from geoshift.tasks.core.imports import bind_definitions, is_import_path
from geoshift.tasks.core.schema import Schema
from geoshift.tasks.kinds import load_kind
from geoshift.tasks.kinds.base import Kind, Network
from geoshift.tasks.networks.encoders import ChannelStatistics

DEFAULT_OPTIMIZER = {"name": "adamw", "lr": 1e-3, "encoder_lr_factor": 0.1, "weight_decay": 0.01}
DEFAULT_TILE_SIZE, DEFAULT_IMAGE_SIZE, DEFAULT_PATCH_SIZE = 256, 224, 7
# A checkpoint holds this in place of a part that is code, since loading must not run any.
USER_PART = "(user code)"
# The track keys that the Trainer or the DataModule determines, with the argument to set instead.
_EXTERNAL_KEYS = {
    "iterations": "Trainer(max_steps=)",
    "batch": "DomainDataModule(batch_size=)",
    "accumulate_grad_batches": "Trainer(accumulate_grad_batches=)",
    "gradient_clip_val": "Trainer(gradient_clip_val=)",
    **dict.fromkeys(("mode", "classifier", "norm", "tiles", "translator"), "a task file"),
}


class _Arguments(Schema):
    kind: KindName = "classification"
    num_classes: int | None = None
    bands: Bands = RGB
    normalization: Literal["source", "pretrained"] = "source"
    seed: int | None = Field(default=None, ge=0)
    from_checkpoint: bool = False  # if set, no pretrained weights are read


@dataclass(frozen=True)
class Recipe:
    """The validated keyword arguments of a method's constructor.

    Attributes:
        track: Its `iterations` and `batch` are placeholders, which `Trainer.fit` replaces.
        user_parts: The backbone or decoder, if it was given as a module or a function.
        hyperparameters: The arguments as plain values, for loggers and checkpoints.
    """

    kind_name: str
    class_count: int
    bands: list[str]
    normalization: str
    seed: int
    track: Track
    user_parts: dict[str, Any]
    hyperparameters: dict[str, Any]

    @cached_property
    def kind(self) -> Kind:
        return load_kind(self.kind_name)(self.class_count)

    @property
    def channel_count(self) -> int:
        return len(self.bands) * len(KINDS[self.kind_name].dates)

    @property
    def default_shape(self) -> DataShape:
        """A shape of the data that the network accepts, until `Trainer.fit` gives the true one."""
        side = self.track.size or (
            DEFAULT_IMAGE_SIZE if self.track.uses_timm else DEFAULT_PATCH_SIZE
        )
        sides = [] if self.track.mode == "frozen" else [side, side]
        return DataShape(sample=[self.channel_count, *sides], source_count=2)

    def build_network(self) -> Network:
        """Build the network. Unless its weights are pretrained, its scaler is the identity."""
        ones = torch.ones(self.channel_count)
        definitions = {
            f"user:{key}": (lambda module=part, **_: module)
            if isinstance(part, nn.Module)
            else part
            for key, part in self.user_parts.items()
        }
        with bind_definitions(definitions):
            seed_torch(torch.device("cpu"), self.seed, "network")
            return self.kind.build_network(
                self.track, self.bands, lambda: ChannelStatistics(0 * ones, ones)
            )


def build_recipe(card: Card, arguments: Mapping[str, Any]) -> Recipe:
    """Validate the keyword `arguments`: those of `_Arguments`, and the keys of a track."""
    arguments = {
        key: value.model_dump(mode="json") if isinstance(value, BaseModel) else value
        for key, value in arguments.items()
    }
    for key in arguments.keys() & _EXTERNAL_KEYS.keys():
        raise GeoshiftError(f"{card.name}: `{key}` is set by {_EXTERNAL_KEYS[key]}.")
    track_keys = {key: arguments[key] for key in arguments.keys() & Track.model_fields.keys()}
    other_keys = {key: arguments[key] for key in arguments.keys() - track_keys.keys()}
    for key in other_keys.keys() - _Arguments.model_fields.keys():
        raise make_unknown_name_error(
            "argument", key, [*_Arguments.model_fields, *Track.model_fields]
        )
    values = validate_model(_Arguments, other_keys, card.name)
    spec, (min_count, max_count) = KINDS[values.kind], CLASS_COUNT_RANGES[values.kind]
    class_count = min_count if values.num_classes is None else values.num_classes
    if (
        min_count < max_count and values.num_classes is None
    ) or not min_count <= class_count <= max_count:
        raise GeoshiftError(
            f"{card.name}: {values.kind} needs `num_classes` from {min_count} to {max_count}, not "
            f"{values.num_classes}."
        )

    user_parts = {}
    for key in "backbone", "decoder":
        if (part := track_keys.get(key)) == USER_PART:
            raise GeoshiftError(
                f"This checkpoint's {key} is your own code, which loading does not run. Pass it "
                f"again, as in load_from_checkpoint(path, {key}=...)."
            )
        if callable(part):
            user_parts[key], track_keys[key] = part, f"user:{key}"
    defaults = {
        "mode": "frozen" if track_keys.get("backbone") == SPECTRA else "finetune",
        "backbone": "resnet18.a1_in1k",
        "optimizer": DEFAULT_OPTIMIZER,
        "iterations": 1,
        "batch": 2,
    }
    if spec.decoders:
        defaults |= {"decoder": spec.decoders[0], "size": DEFAULT_TILE_SIZE}
        defaults |= {"width": 256} if spec.label_type == "boxes" else {}
    track = validate_model(Track, defaults | track_keys, card.name)
    _check_compatibility(card, values.kind, track)

    seed = int(torch.randint(2**31, ())) if values.seed is None else values.seed
    keys = {*track_keys, "backbone", "optimizer", "decoder", "size", "width"}
    hyperparameters = values.model_dump(mode="json", exclude={"from_checkpoint"}) | {"seed": seed}
    for key, value in track.model_dump(mode="json", include=keys).items():
        hyperparameters[key] = (
            USER_PART if isinstance(value, str) and is_import_path(value) else value
        )
    return Recipe(
        kind_name=values.kind,
        class_count=class_count,
        bands=get_band_names(values.bands),
        normalization=values.normalization,
        seed=seed,
        track=track.without_weights() if values.from_checkpoint else track,
        user_parts=user_parts,
        hyperparameters=hyperparameters,
    )


def _check_compatibility(card: Card, kind_name: str, track: Track) -> None:
    spec, is_frozen = KINDS[kind_name], track.mode == "frozen"
    if card.family in ESTIMATOR_FAMILIES or Need.VECTORS in card.needs:
        raise GeoshiftError(
            f"{card.name} fits scikit-learn estimators, so a Trainer cannot train it. Use "
            "geoshift.bench, or the estimators of geoshift.methods.classical."
        )
    if Need.TRANSLATOR in card.needs:
        raise GeoshiftError(
            f"{card.name} needs a learnt translator, which has a budget of its own, so one Trainer "
            "cannot train it. Use geoshift.bench."
        )
    unavailable = {Need.TWINS, Need.ORACLE, Need.CLASSIFIER}
    unavailable |= {Need.IMAGES, Need.SCENES} if is_frozen else set()
    unavailable |= set() if track.backbone == SPECTRAL_SPATIAL else {Need.PATHS}
    if missing := card.needs - (SUPPORTED_NEEDS_BY_KIND[kind_name] - unavailable):
        raise GeoshiftError(
            f"{card.name} cannot run on {kind_name} with the backbone '{track.backbone}': it needs "
            f"{' and '.join(sorted(missing))}."
        )
    if track.uses_patch_features:
        raise GeoshiftError(
            f"decoder: '{track.decoder}' reads features that only geoshift.bench caches. "
            "Use another decoder with freeze_encoder=True."
        )
    is_user_decoder = is_import_path(track.decoder) and spec.label_type in ("mask", "image")
    if track.decoder not in (spec.decoders or (None,)) and not is_user_decoder:
        expected = " or ".join(spec.decoders) or "none"
        raise GeoshiftError(f"decoder: {kind_name} takes {expected}, not {track.decoder}.")
