"""Base classes that run a scikit-learn estimator as a method."""

from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from geoshift.methods import Batch, Losses, Method, Network, Pool, Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.blocks.arrays.adapters import Adapter, Aligner, InstanceWeighter
from geoshift.methods.pool import LabelledPool
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.kinds.classification import SklearnNetwork, expand_class_probabilities
from geoshift.tasks.kinds.outputs import Prediction
from geoshift.tasks.networks.encoders import ChannelStatistics, Scaler


class EstimatorModule(nn.Module):
    """Holds an estimator, and the scalers that standardize its source and target inputs."""

    def __init__(
        self, estimator: Any, source: ChannelStatistics, target: ChannelStatistics
    ) -> None:
        super().__init__()
        self.estimator, self.scalers = estimator, nn.ModuleList(map(Scaler, (source, target)))

    def normalize_source(self, vectors: Tensor) -> Floats:
        """Return source `vectors` [N, D] as the float64 z-scores that the estimator reads."""
        return np.asarray(self.scalers[0](vectors).cpu(), np.float64)

    def normalize_target(self, vectors: Tensor) -> Floats:
        """Return target `vectors` [N, D] as the float64 z-scores that the estimator reads."""
        return np.asarray(self.scalers[1](vectors).cpu(), np.float64)

    def forward(self, vectors: Tensor) -> Tensor:
        """Transform target `vectors` [N, D] with the estimator."""
        return vectors.new_tensor(self.estimator.transform(self.normalize_target(vectors)))

    def get_report(self) -> dict[str, Any]:
        return dict(self.estimator.report()) if hasattr(self.estimator, "report") else {}


class Classical(Method):
    """A method that fits `estimator`, with the options as its constructor parameters.

    An aligner or an instance weighter is followed by the track's head or classifier, so that its
    gain measures the adaptation only. An unsupervised estimator is fitted on `source.scene`.
    """

    estimator: ClassVar[type[Adapter]]
    z_scores: ClassVar[bool] = True  # if False, the estimator receives unnormalized vectors
    traits = replace(Method.traits, trains_network=False)

    auxiliary: EstimatorModule

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        different_bands = hasattr(cls, "estimator") and cls.estimator.supports_different_bands
        cls.traits = replace(cls.traits, supports_different_bands=different_bands)

    @classmethod
    def stages(cls, options: Any) -> list[Stage]:
        if issubclass(cls.estimator, Aligner):
            head_method = ProjectedHead if cls.estimator.transforms_target else SourceOnly
            return [Stage(cls, options, share=0, translates=True), Stage(head_method)]
        if issubclass(cls.estimator, InstanceWeighter):
            return [Stage(cls, options, share=0), Stage(WeightedHead)]
        return [Stage(cls, options, share=0)]

    def settings(self) -> dict[str, Any]:
        """Return the estimator's constructor parameters."""
        accepts_seed = "random_state" in self.estimator().get_params()
        seed = {"random_state": int(torch.randint(2**31, ()))} if accepts_seed else {}
        return dict(self.options.model_dump()) | seed

    def prepare(self) -> None:
        estimator_class, max_samples = self.estimator, self.estimator.max_samples
        shots, paired_pools = self.context.shots, self.context.paired_pools
        moments = (
            self.source.moments,
            (self.target if self.traits.supports_different_bands else self.source).moments,
        )
        if not (self.z_scores and self.context.track.z_scores):
            moments = moments[0].to_identity(), moments[1].to_identity()
        estimator = estimator_class(**self.settings())
        module = self.auxiliary = EstimatorModule(estimator, *moments).to(self.source.device)
        fit_params: dict[str, Any] = {}
        if shots:
            fit_params["shots"] = (
                module.normalize_target(shots.load_samples()),
                shots.get_labels().numpy(),
            )
        if paired_pools:
            fit_params["twins"] = (
                module.normalize_source(paired_pools[0].load_samples(max_samples)),
                module.normalize_target(paired_pools[1].load_samples(max_samples)),
            )
        if estimator_class.supervised:
            source, labels = self.source.load_samples(), self.source.get_labels().numpy()
        else:
            source, labels = self.source.scene.load_samples(max_samples), None
        module.estimator.fit(
            module.normalize_source(source),
            labels,
            module.normalize_target(self.target.load_samples(max_samples)),
            **fit_params,
        )

    def translate(self, images: Tensor) -> Tensor:
        module = self.auxiliary
        aligned = images.new_tensor(
            module.estimator.transform_source(module.normalize_source(images))
        )
        if module.estimator.transforms_target:
            return aligned
        return cast(Scaler, module.scalers[1]).inverse_transform(aligned)

    def training_pool(self, translated: LabelledPool) -> LabelledPool:
        if (shots := self.context.shots) is None:
            return translated
        projected = self.auxiliary(shots.load_samples()).cpu().numpy()
        return translated.concatenate(
            LabelledPool.from_arrays(projected, shots.get_labels().numpy(), shots.device)
        )

    def predict(self, images: Tensor, **predict_params: Any) -> Prediction:
        estimator = self.auxiliary.estimator
        probabilities = estimator.predict_proba(
            self.auxiliary.normalize_target(images), **predict_params
        )
        return Prediction(
            expand_class_probabilities(probabilities, estimator.classes_, self.kind.class_count)
        )

    def report(self) -> dict[str, Any]:
        return self.auxiliary.get_report()


class ActiveLearningMethod(Classical):
    """Runs an active learning estimator that wraps the track's classifier."""

    tradaboost: ClassVar[bool] = False

    def settings(self) -> dict[str, Any]:
        task_params = {"classifier": self.context.track.classifier, "rounds": self.context.queries}
        return super().settings() | task_params | {"tradaboost": self.tradaboost}

    def query(self, candidates: Pool, count: int) -> Ints:
        module = self.auxiliary
        return np.asarray(
            module.estimator.query(module.normalize_target(candidates.load_samples()), count)
        )

    def learn(self, answers: LabelledPool) -> None:
        module = self.auxiliary
        module.estimator.teach(
            module.normalize_target(answers.load_samples()), answers.get_labels().numpy()
        )


class EstimatorHead(SourceOnly):
    """Trains the track's head or classifier, in a way that depends on the preceding estimator."""

    auxiliary: EstimatorModule
    traits = replace(SourceOnly.traits, reusable=False, exports_network=False)

    def report(self) -> dict[str, Any]:
        return self.auxiliary.get_report()


class ProjectedHead(EstimatorHead):
    """Trains and predicts in the subspace onto which the estimator projects both domains."""

    def input_moments(self) -> ChannelStatistics:
        """Use one scale for all components, since their relative scales are part of the method."""
        vectors = self.source.load_samples().cpu()
        scale = vectors.var(0, correction=0).mean().sqrt()
        return ChannelStatistics(
            vectors.mean(0), torch.where(scale > 0, scale, 1).expand(vectors.shape[1])
        )

    def predict(self, images: Tensor) -> Prediction:
        return super().predict(self.auxiliary(images))


class WeightedHead(EstimatorHead):
    """Trains with the estimator's source sample weights, normalized to a mean of 1."""

    weights: Tensor

    def build(self, network: Network) -> None:
        vectors, module = self.source.load_samples(), self.auxiliary
        weights = (
            vectors.new_tensor(module.estimator.weights(module.normalize_source(vectors))) + 1e-9
        )
        self.register_buffer("weights", weights / weights.mean())
        if isinstance(network, SklearnNetwork):
            network.fit(vectors, self.source.get_labels(), self.weights)

    def losses(self, batch: Batch) -> Losses:
        output, weights = self.network(batch.source.images), self.weights[batch.source.index]
        return {"task": self.kind.loss(output, batch.labels, weights)}
