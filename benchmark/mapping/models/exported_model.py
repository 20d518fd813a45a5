"""The saved model: tensors and JSON in a safetensors file, so loading executes no code."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from pydantic import Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from geoshift.benchmark.mapping.io.legend import LegendEntry
from geoshift.benchmark.mapping.models.distillation import Student
from geoshift.benchmark.mapping.models.novelty import NoveltyDetector, compute_confidence_weight
from geoshift.tasks.config.task import Task
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.imports import add_import_directory
from geoshift.tasks.core.schema import Schema
from geoshift.tasks.kinds import load_kind
from geoshift.tasks.kinds.outputs import Prediction

METADATA_KEY, MODEL_SUFFIX = "geoshift", ".model.safetensors"
TARGET = "target"  # name of the target domain in a model's task


class ModelSpec(Schema):
    """The JSON metadata of a saved model."""

    format: Literal[1] = 1
    method: str
    legend: list[LegendEntry]
    bands: list[str] = Field(min_length=1)  # all bands of the target scene
    used: list[int] = Field(default=[])  # indices of the `bands` that a scene model reads
    task: Task | None = None  # has one track; None for a scene model

    @property
    def track(self) -> Track:
        assert self.task
        return next(iter(self.task.tracks.values()))


class ClassPrediction(NamedTuple):
    """The class index, confidence and novelty flag of each sample."""

    labels: Tensor
    confidence: Tensor
    novel_mask: Tensor


class ExportedModel(nn.Module):
    """A student with an optional feature extractor (`describer`), or a complete network."""

    def __init__(self, spec: ModelSpec, **submodules: nn.Module | None) -> None:
        super().__init__()
        self.spec = spec
        self.describer, self.student = submodules.get("describer"), submodules.get("student")
        self.network, self.novelty = submodules.get("network"), submodules.get("novelty")
        # The trained method's `predict`, set if the method cannot export a network.
        self.predict_function: Callable[[Tensor], Prediction] | None = None

    def predict(self, images: Tensor) -> Prediction:
        """Predict `images` [batch, bands, height, width] with the network or the method."""
        if self.predict_function:
            return self.predict_function(images)
        assert self.spec.task
        assert self.network
        return load_kind(self.spec.task.kind)(len(self.spec.legend)).predict(self.network(images))

    def classify(self, inputs: Tensor) -> ClassPrediction:
        """Classify vectors [batch, features] or images [batch, bands, height, width].

        Vectors are passed to the student, and images to the feature extractor or the network.
        """
        if self.describer and inputs.ndim > 2:
            inputs = self.describer(inputs)
        if self.student:
            logits = self.student(inputs).T
            max_logits, labels = logits.max(0)
            confidence = 1 / (logits - max_logits).exp_().sum(0)
        else:
            confidence, labels = self.predict(inputs).values.max(1)
        novelty = self.score_novelty(pool_to_vectors(inputs))
        return ClassPrediction(labels, confidence * compute_confidence_weight(novelty), novelty > 1)

    def score_novelty(self, vectors: Tensor) -> Tensor:
        """Return the novelty score of each vector, or zeros if there is no detector."""
        novelty: Tensor = self.novelty(vectors) if self.novelty else vectors.new_zeros(len(vectors))
        return novelty

    def save(self, file: Path) -> None:
        tensors = {
            name: tensor.cpu().contiguous().clone() for name, tensor in self.state_dict().items()
        }
        file.write_bytes(save(tensors, {METADATA_KEY: self.spec.model_dump_json()}))


def pool_to_vectors(inputs: Tensor) -> Tensor:
    """Return the novelty detector's input: vectors unchanged, or the band means of images."""
    return inputs.flatten(2).nanmean(2).nan_to_num() if inputs.ndim > 2 else inputs


def load_model(file: Path, trust_code: bool = False) -> ExportedModel:
    """Load and validate a saved model, and return it in evaluation mode.

    Args:
        trust_code: Whether to import a backbone or a decoder that the model names.
    """
    if not file.is_file():
        raise GeoshiftError(f"The model {file} does not exist.")
    try:
        with safe_open(file, "pt") as reader:
            spec = ModelSpec.model_validate_json((reader.metadata() or {})[METADATA_KEY])
            state = {name: reader.get_tensor(name) for name in reader.keys()}  # noqa: SIM118
        if paths := spec.track.import_paths if spec.task else []:
            if not trust_code:
                raise GeoshiftError(
                    f"Loading {file} runs the code of {', '.join(paths)}. If you trust it, pass "
                    "--trust-code."
                )
            add_import_directory(Path.cwd())
        model = ExportedModel(spec, **_build_submodules(spec, state))
        model.load_state_dict(state)
        _validate_model(model)
    except (SafetensorError, ValidationError, LookupError, RuntimeError, ValueError) as error:
        error_location = error.errors()[0]["loc"] if isinstance(error, ValidationError) else None
        is_newer_format = error_location == ("format",)
        cause = (
            "a newer geoshift wrote it" if is_newer_format else " ".join(str(error).split())[:200]
        )
        raise GeoshiftError(
            f"{file} cannot be read as a model ({cause}). Give the {MODEL_SUFFIX} file that "
            "`geoshift adapt` wrote."
        ) from None
    return model.eval()


def _validate_model(model: ExportedModel) -> None:
    spec = model.spec
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise ValueError("its weights are not finite")
    if spec.task is None:
        inputs = torch.zeros(2, len([spec.bands[index] for index in spec.used]))
        if not model.student or model.student(inputs).shape[1] != len(spec.legend):
            raise ValueError("its weights do not match its legend")
        model.score_novelty(inputs)


def _build_submodules(spec: ModelSpec, state: dict[str, Tensor]) -> dict[str, Any]:
    """Build the submodules that `spec` requires, with shapes that match `state`."""

    def get_substate(prefix: str) -> dict[str, Tensor]:
        return {
            key.partition(".")[2]: tensor
            for key, tensor in state.items()
            if key.startswith(f"{prefix}.")
        }

    submodules: dict[str, Any] = {
        "novelty": NoveltyDetector(get_substate("novelty")) if get_substate("novelty") else None
    }
    if spec.task is None or spec.track.mode == "frozen":
        submodules["student"] = Student.build_for_state(get_substate("student"))
    if spec.task is None:
        return submodules
    from geoshift.tasks.networks.descriptors import FeatureExtractor  # timm is slow to import
    from geoshift.tasks.networks.encoders import ChannelStatistics

    # The file contains all weights, so no pretrained weights are downloaded.
    track = spec.track.without_weights()
    if track.mode == "frozen":
        return submodules | {"describer": FeatureExtractor(track, spec.bands)}
    ones = torch.ones(len(spec.bands) * len(spec.task.dates))
    kind = load_kind(spec.task.kind)(len(spec.legend))
    return submodules | {
        "network": kind.build_network(track, spec.bands, lambda: ChannelStatistics(ones, ones))
    }
