"""The stage that trains an image translator, and base classes of the methods that use it."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from geoshift.methods import Batch, Losses, Method, Network, Phase, Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.blocks.pseudo_labels import compute_pseudo_label_loss, select_confident
from geoshift.methods.blocks.teachers import EvalModeTeacher
from geoshift.methods.blocks.translators import Design, StyleTranslator, Translator
from geoshift.tasks.ranks import count_local_rows


def build_translator(method: Method, design: Design) -> Translator:
    """Return an untrained translator between the source scene and the target of `method`."""
    config = method.context.track.translator
    assert config is not None
    translator_class = StyleTranslator if design.generator == "styles" else Translator
    return translator_class([method.source.scene, method.target], design, config)


class TranslationStage(Method):
    """Trains a translator. It reads no labels, so the result serves both directions of a task."""

    traits = replace(Method.traits, trains_network=False, symmetric=True)
    translator: Translator

    class Options(Design):
        pass

    def prepare(self) -> None:
        self.translator = build_translator(self, self.options)

    def phases(self) -> list[Phase]:
        return [
            Phase(self.losses, [self.translator.generators]),
            Phase(self.translator.compute_discriminator_losses, [self.translator.discriminators]),
        ]

    def losses(self, batch: Batch) -> Losses:
        return self.translator.compute_generator_losses(batch.source.images, batch.target.images)

    def reverse(self) -> None:
        self.translator.target_index = 0

    def translate(self, images: Tensor) -> Tensor:
        return self.translator.forward(images)


class SemanticTranslationStage(TranslationStage):
    """Adds a semantic consistency loss between each image and its translation.

    The loss compares the predictions of a frozen copy of the previous stage's network.
    """

    traits = replace(TranslationStage.traits, symmetric=False, reads_network=True)

    def build(self, network: Network) -> None:
        self.translator.source_network = EvalModeTeacher(network)

    def losses(self, batch: Batch) -> Losses:
        network, images = self.translator.source_network, (batch.source.images, batch.target.images)
        terms = super().losses(batch)
        pairs = zip(images, self.translator.translations, strict=True)
        domain_losses = [
            compute_pseudo_label_loss(
                self.kind, network(fake), select_confident(self.kind.predict(network(real)))
            )
            for real, fake in pairs
        ]
        return terms | {"semantic": self.options.semantic * torch.stack(domain_losses).sum()}


class Translating(Method):
    """A method that translates the source to the target domain, then trains on the result.

    If it has a `warm_up` option, it first trains on the untranslated source for that fraction of
    the budget. Subclasses can override `design` and `then`.
    """

    @classmethod
    def design(cls, options: Any) -> Design:
        """Return the translator's design, by default from the `options` that `Design` also has."""
        return Design(**options.model_dump(include=set(Design.model_fields)))

    @classmethod
    def build_translation_stage(cls, options: Any, translates: bool = True) -> Stage:
        """Return the stage that trains the translator, for the entire translator budget."""
        design = cls.design(options)
        stage_class = SemanticTranslationStage if design.semantic else TranslationStage
        return Stage(stage_class, design, share=1, translates=translates)

    @classmethod
    def stages(cls, options: Any) -> list[Stage]:
        warm_up = getattr(options, "warm_up", 0)
        warm_up_stages = [Stage(SourceOnly, share=warm_up)] if warm_up else []
        return [
            *warm_up_stages,
            cls.build_translation_stage(options),
            cls.then(options, 1 - warm_up),
        ]

    @classmethod
    def then(cls, options: Any, share: float) -> Stage:
        """Return the stage that trains on the translated source, for `share` of the budget.

        It is this class if it overrides `losses`, and otherwise `SourceOnly`.
        """
        if cls.losses is Method.losses:
            return Stage(SourceOnly, share=share)
        return Stage(cls, options, share)


class JointTranslationMethod(Method):
    """Trains the network on translated images while the translator continues to train."""

    translator: Translator

    def phases(self) -> list[Phase]:
        task_modules = [module for module in self.children() if module is not self.translator]
        return [
            Phase(self.compute_joint_losses, [*task_modules, self.translator.generators]),
            Phase(self.translator.compute_discriminator_losses, [self.translator.discriminators]),
        ]

    def compute_joint_losses(self, batch: Batch) -> Losses:
        """Return `losses`, and the generator losses on the first `translator.batch` samples."""
        config = self.context.track.translator
        assert config is not None
        terms, row_count = self.losses(batch), count_local_rows(config.batch)
        return terms | self.translator.compute_generator_losses(
            batch.source.images[:row_count], batch.target.images[:row_count]
        )

    def previews(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"translated": self.translator(source)}
