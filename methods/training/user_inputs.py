"""Check the datasets of a `DomainDataModule` against a method, and wrap them as its inputs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from geoshift.methods.card import Card
from geoshift.methods.stage import Stage
from geoshift.methods.training.datamodule import DomainDataModule
from geoshift.methods.training.datasets import DatasetReader
from geoshift.methods.training.examples import DataShape
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.methods.training.recipe import Recipe
from geoshift.methods.training.seeding import create_rng
from geoshift.tasks.config.needs import Need
from geoshift.tasks.config.settings import SETTINGS
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.kinds.torch_formats import TorchFormat


class UserInputs(NamedTuple):
    """The inputs of a method, and the readers of its `source` and `target` pools, by role."""

    inputs: TrainingInputs
    readers: dict[str, DatasetReader]
    shape: DataShape


def check_datasets(card: Card, stages: list[Stage], data: DomainDataModule) -> None:
    """Raise if `data` lacks a dataset that the method needs."""
    settings = [SETTINGS[name] for name in card.supported_settings]
    uses_target = any(stage.method.traits.uses_target for stage in stages)
    requirements = {
        "target": uses_target and all(setting.has_target_pool for setting in settings),
        "labeled_target": not card.needs.isdisjoint({Need.SHOTS, Need.TARGET_LABELS}),
    }
    requirements["target"] &= not requirements["labeled_target"]
    for role, is_required in requirements.items():
        if is_required and role not in data.datasets:
            raise GeoshiftError(f"{card.name} needs a `{role}` dataset in its DomainDataModule.")
    needs_sources = card.settings <= {"multi-source"}
    if needs_sources and len(data.datasets["source"]) < 2:
        raise GeoshiftError(f"{card.name} needs several domains: pass `source` a list of datasets.")


def build_user_inputs(
    card: Card,
    recipe: Recipe,
    torch_format: TorchFormat,
    data: DomainDataModule,
    device: torch.device,
) -> UserInputs:
    """Wrap the datasets of `data` as pools, each in an order that `recipe.seed` determines."""
    readers, domains = {}, {}
    for role in data.datasets.keys() & {"source", "target", "labeled_target"}:
        dataset, dataset_indices = data.concatenate_datasets(role)
        order = create_rng(recipe.seed, role).permutation(len(dataset_indices))
        readers[role] = DatasetReader(dataset, order, torch_format, role != "target", recipe.seed)
        domains[role] = dataset_indices[order]
    shape = _measure_samples(readers, recipe)
    shots = readers.pop("labeled_target", None)
    source_role = "labeled_target" if Need.TARGET_LABELS in card.needs else "source"
    readers["source"] = shots if shots and source_role != "source" else readers["source"]
    source = readers["source"].build_labeled_pool(device)
    inputs = TrainingInputs(
        kind=recipe.kind,
        track=recipe.track,
        bands=recipe.bands,
        seed=recipe.seed,
        source=source,
        target=readers["target"].build_pool(device)
        if "target" in readers
        else source.select_first(0),
        shots=shots.build_labeled_pool(device) if shots and Need.SHOTS in card.needs else None,
        domains=domains[source_role],
        setting_spec=SETTINGS["closed"]._replace(has_target_pool="target" in readers),
    )
    if torch_format.spec.decoders:
        inputs = replace(inputs, track=recipe.track.model_copy(update={"size": shape[-1]}))
    return UserInputs(
        inputs, readers, DataShape(sample=shape, source_count=len(data.datasets[source_role]))
    )


def _measure_samples(readers: dict[str, DatasetReader], recipe: Recipe) -> list[int]:
    """Return the shape of a sample with its channels first, which all datasets must agree on."""
    shapes = {}
    for role, reader in sorted(readers.items()):
        *sides, channel_count = reader.load_samples(np.arange(1), None).images.shape[1:]
        shapes[role] = [channel_count, *sides]
    shape, track = shapes["source"], recipe.track
    expected = [recipe.channel_count, *([] if track.mode == "frozen" else ["height", "width"])]
    for role, role_shape in shapes.items():
        if len(role_shape) != len(expected) or role_shape[0] != expected[0]:
            raise GeoshiftError(
                f"A sample of `{role}` has the shape {role_shape}, but the method expects "
                f"[{', '.join(map(str, expected))}]. Put the channels first, and check `bands`."
            )
    for role, role_shape in shapes.items():
        if role_shape != shape:
            raise GeoshiftError(
                f"The samples of `source` and `{role}` have the shapes {shape} and {role_shape}. "
                "Resize or crop them to one size."
            )
    if track.decoder and (shape[1] != shape[2] or shape[1] % track.stride):
        raise GeoshiftError(
            f"{recipe.kind_name} trains on square images whose side is a multiple of "
            f"{track.stride}, not on {shape[1]} x {shape[2]}. Crop them."
        )
    return shape
