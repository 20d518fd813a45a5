"""Save the trained model of a run, and load it as a module that predicts as the run did."""

import pickle
from copy import deepcopy
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

import cloudpickle
import torch
from pydantic import JsonValue, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from geoshift.benchmark.data.feature_store import build_feature_extractor
from geoshift.benchmark.planning.run import Run
from geoshift.methods import Method, Need, Pool
from geoshift.methods.blocks.feature_maps import resize_bilinear
from geoshift.methods.card import ESTIMATOR_FAMILIES
from geoshift.methods.pool import LabelledPool
from geoshift.methods.registry import list_method_names, load_method
from geoshift.methods.training.examples import DataShape, make_example_inputs
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.methods.training.seeding import preserve_torch_rng
from geoshift.methods.training.sequence import StageSequence, prepare_for_inference
from geoshift.methods.training.state import copy_state, restore_module
from geoshift.tasks.config.bands import build_resampling_matrix
from geoshift.tasks.config.kind_specs import KindName
from geoshift.tasks.config.settings import SETTINGS, Setting
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.imports import add_import_directory
from geoshift.tasks.core.schema import Name, Schema
from geoshift.tasks.kinds import load_kind
from geoshift.tasks.kinds.outputs import Prediction
from geoshift.tasks.kinds.torch_formats import build_torch_format
from geoshift.tasks.networks.descriptors import create_feature_extractor

WEIGHTS_FILE_NAME, METADATA_KEY = "weights.safetensors", "geoshift"
PICKLE_KEY = "pickle"  # the tensor that holds the bytes of a method which tensors cannot describe
CHECKED_SAMPLE_COUNT = 4
CPU = torch.device("cpu")


class WeightsSpec(Schema):
    """The JSON metadata of a run's weights."""

    format: Literal[1] = 1
    method: Name
    options: dict[str, JsonValue]
    kind: KindName
    setting: Setting
    class_count: int
    bands: list[str]
    track: Track
    seed: int
    shape: DataShape
    is_reversed: bool  # whether a symmetric stage was trained with the domains swapped
    resampled_bands: tuple[int, int] | None  # the target's and the source's band count


class RunModel(nn.Module):
    """A trained method. It takes target images [N, channels, H, W], scaled as the task reads them.

    Attributes:
        method: The last stage of the method. Its `network`, if it has one, is the trained network.
        extractor: The fixed backbone or descriptor of a frozen track.
    """

    def __init__(self, spec: WeightsSpec, method: Method, extractor: nn.Module | None) -> None:
        super().__init__()
        self.spec, self.method, self.extractor = spec, method, extractor
        self.torch_format = build_torch_format(spec.kind, spec.class_count)
        self.training = False  # `eval()` would undo the modes that a test-time method has set

    def forward(self, images: Tensor) -> Any:
        """Return class probabilities [N, classes, ...], detections or restored images."""
        return self.torch_format.export_prediction(self.predict(images), images)

    def predict(self, images: Tensor) -> Prediction:
        """Return the method's own prediction, which has the classes on the last axis."""
        prediction = self.method.predict(self._prepare_inputs(images))
        if not self.spec.track.uses_patch_features:
            return prediction
        return Prediction(resize_bilinear(prediction.values, images.shape[2:]))

    def extract_features(self, images: Tensor) -> Tensor:
        """Return the input of the head: [N, D], [N, D, H, W] or [N, proposals, D].

        A method without a network returns the vectors of its frozen track.
        """
        inputs = self._prepare_inputs(images)
        if (network := self.method.get_inference_network()) is None:
            return inputs
        features: list[Tensor] = []
        # `predict` may transform its inputs before they reach the network.
        with network.head.register_forward_pre_hook(lambda _, values: features.append(values[0])):
            self.method.predict(inputs)
        output = features[0] if features else network(inputs).features
        return output.movedim(-1, 1) if output.ndim == 4 else output

    def _prepare_inputs(self, images: Tensor) -> Tensor:
        images = self.torch_format.convert_images(images)
        if counts := self.spec.resampled_bands:
            matrix = torch.from_numpy(build_resampling_matrix(*counts)).to(images.device)
            images = (images.movedim(1, -1).double() @ matrix).movedim(-1, 1).float()
        if images.ndim < 4:
            return images
        images = images.contiguous(memory_format=torch.channels_last)
        return self.extractor(images) if self.extractor else images


def serialize_weights(run: Run, inputs: TrainingInputs, method: Method, pool: Pool) -> bytes:
    """Return the content of the weights file of the trained `method`, which predicts `pool`.

    The file holds only tensors if they rebuild a method that predicts the same. Otherwise, as for
    a scikit-learn estimator or a class of the user's, it holds a pickle too.
    """
    spec, samples = _describe_run(run, inputs), pool.load_samples(CHECKED_SAMPLE_COUNT)
    with preserve_torch_rng(), torch.no_grad():
        if (method := deepcopy(method)).context.target:
            prepare_for_inference(method, run.seed)
        tensors = {f"method.{name}": tensor for name, tensor in copy_state(method).items()}
        if not _can_rebuild(spec, run, method, samples):
            buffer = BytesIO()
            _MethodPickler(buffer).dump(method.cpu())
            tensors[PICKLE_KEY] = torch.frombuffer(bytearray(buffer.getvalue()), dtype=torch.uint8)
        if run.track.mode == "frozen":
            extractor = build_feature_extractor(run.track, inputs.bands, CPU)
            tensors |= {
                f"extractor.{name}": tensor for name, tensor in copy_state(extractor).items()
            }
    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    return save(tensors, {METADATA_KEY: spec.model_dump_json()})


def load_run_model(directory: Path, trust_code: bool) -> RunModel:
    """Load the weights in the run directory `directory`, on the CPU and ready to predict."""
    if not (file := directory / WEIGHTS_FILE_NAME).is_file():
        inner_file = next(iter(sorted(directory.rglob(WEIGHTS_FILE_NAME))), None)
        advice = (
            f"Give the directory of one run, such as {inner_file.parent}."
            if inner_file
            else "Run `geoshift bench` with --save-weights."
        )
        raise GeoshiftError(f"{directory} has no {WEIGHTS_FILE_NAME}. {advice}")
    try:
        with safe_open(file, "pt") as reader:
            spec = WeightsSpec.model_validate_json((reader.metadata() or {})[METADATA_KEY])
            tensors = {name: reader.get_tensor(name) for name in reader.keys()}  # noqa: SIM118
    except (SafetensorError, ValidationError, LookupError) as error:
        cause = " ".join(str(error).split())[:200]
        raise GeoshiftError(f"{file} cannot be read ({cause}). Run it again.") from None
    code = [*spec.track.import_paths, *(["a pickled method"] if PICKLE_KEY in tensors else [])]
    if code and not trust_code:
        raise GeoshiftError(
            f"Loading {file} runs code: {', '.join(code)}. If you trust it, pass trust_code=True."
        )
    if code:
        add_import_directory(Path.cwd())

    def select_state(prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    extractor = None
    with preserve_torch_rng():
        if PICKLE_KEY in tensors:
            method = _prepare_method(pickle.loads(tensors[PICKLE_KEY].numpy().tobytes()))
        else:
            method = _rebuild_method(spec, select_state("method."), CPU)
        if spec.track.mode == "frozen":
            extractor = (
                create_feature_extractor(spec.track, spec.bands).requires_grad_(False).eval()
            )
            extractor.to(memory_format=torch.channels_last).load_state_dict(
                select_state("extractor.")
            )
    return RunModel(spec, method, extractor)


def _describe_run(run: Run, inputs: TrainingInputs) -> WeightsSpec:
    task, resampled_bands = run.board.task, None
    if task.own_bands and not run.method.traits.supports_different_bands:
        source, target = (len(task.get_domain_bands(task.domains[name])) for name in run.direction)
        resampled_bands = target, source
    shape = DataShape(
        sample=list(inputs.source.load_samples(1).shape[1:]),
        source_count=1 if inputs.domains is None else len(set(inputs.domains.tolist())),
    )
    return WeightsSpec(
        method=run.method.card.name,
        options=run.options.model_dump(mode="json"),
        kind=task.kind,
        setting=task.setting,
        class_count=inputs.kind.class_count,
        bands=inputs.bands,
        track=run.track.without_weights(),
        seed=run.seed,
        shape=shape,
        is_reversed=bool(inputs.domain_pair and inputs.domain_pair.is_reversed),
        resampled_bands=resampled_bands,
    )


def _rebuild_method(spec: WeightsSpec, state: dict[str, Tensor], device: torch.device) -> Method:
    method_class, kind = load_method(spec.method), load_kind(spec.kind)(spec.class_count)
    inputs = make_example_inputs(kind, spec.track, spec.bands, spec.shape, spec.seed, device)
    stages = method_class.stages(method_class.Options(**spec.options))
    sequence = StageSequence(stages, replace(inputs, setting_spec=SETTINGS[spec.setting]))
    for index in range(len(stages)):
        method = sequence.build_stage(index)
        if spec.is_reversed and method.traits.symmetric:
            method.reverse()
    restore_module(method, state)
    method.iteration = method.context.steps.stop
    return _prepare_method(method)


def _prepare_method(method: Method) -> Method:
    """Fit the predictor, unless it needs the target and was therefore fitted before saving."""
    if method.context.target is None:
        prepare_for_inference(method, method.context.seed)
        return method
    return method.eval()


def _can_rebuild(spec: WeightsSpec, run: Run, method: Method, samples: Tensor) -> bool:
    """Return whether the tensors of `method` rebuild one that predicts `samples` identically."""
    is_registered = spec.method in list_method_names() and load_method(spec.method) is run.method
    card = run.method.card
    has_estimator = run.track.classifier or card.family in ESTIMATOR_FAMILIES
    if not is_registered or has_estimator or Need.VECTORS in card.needs:
        return False
    expected = _prepare_method(deepcopy(method)).predict(samples)
    try:
        actual = _rebuild_method(spec, method.state_dict(), samples.device).predict(samples)
    except Exception:  # state in a plain attribute may be missing in any way
        return False
    return all(
        first.shape == second.shape and first.float().allclose(second.float(), atol=1e-6)
        for first, second in zip(actual, expected, strict=True)
        if first is not None and second is not None
    )


class _MethodPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a method without the samples of its pools."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Pool):
            return _make_empty_pool, (len(value),)
        return super().reducer_override(value)


def _make_empty_pool(size: int) -> LabelledPool:
    def raise_error(_: Any) -> Any:
        raise GeoshiftError("A saved model does not include the data that it was trained on.")

    return LabelledPool(raise_error, size, CPU, raise_error)
