"""Progressive adaptation of a detector from optical to SAR images."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import (
    Batch,
    Card,
    Family,
    Fidelity,
    Guess,
    Losses,
    Method,
    Need,
    Network,
    Stage,
    View,
    option,
)
from geoshift.methods.adversarial.da_faster_rcnn import DAFasterRCNN
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.feature_maps import list_feature_maps, map_to_units
from geoshift.methods.blocks.pseudo_labels import PseudoLabelStore, select_confident
from geoshift.methods.blocks.sampling import get_augmented_view
from geoshift.methods.blocks.staging import RoundBasedMethod
from geoshift.methods.blocks.translation import Translating
from geoshift.methods.blocks.unit_sampling import subsample_units
from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.kinds.outputs import Output


class MultiLevelAlignment(DAFasterRCNN):
    """Align a shallow feature map, the deepest one and the proposals, with no consistency loss."""

    def build(self, network: Network) -> None:
        super().build(network)
        maps = self.compute_example_maps()
        self.shallow_map_name = list_feature_maps(maps)[-3]
        self.local_discriminator = DomainDiscriminator(
            maps[self.shallow_map_name].shape[1], min(2 * network.feature_dim, 256)
        )

    def compute_extra_losses(
        self, images: Tensor, maps: dict[str, Tensor], output: Output
    ) -> Losses:
        domains = zip(maps[self.shallow_map_name].chunk(2), images.chunk(2), strict=True)
        source, target = (subsample_units(map_to_units(*domain)) for domain in domains)
        return {"local": self.local_discriminator.compute_loss(source, target, self.options.weight)}


class SARProgressive(RoundBasedMethod, Translating):
    """Translate, align at three levels, then self-train on the most confident target images."""

    card = Card(
        name="sar-progressive",
        paper="Shi et al., 2021, IEEE JSTARS 14: its abstract, its partial code, and Xu et al., "
        "2022",
        family=Family.HYBRID,
        needs={Need.IMAGES, Need.TRANSLATOR, Need.BOXES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The code lacks the domain losses and the reweighting of shallow features. "
        "Here the losses are those of da-faster-rcnn, and the reweighting is omitted. The "
        "original selects 220 images, whereas this selects a fraction. The last stage still "
        "trains on the source.",
    )
    ranking: Tensor  # indices of the target's images, by decreasing mean box confidence
    selected_count: Tensor

    class Options(Method.Options):
        cycle: float = option(10.0, search=(1, 20))
        weight: float = option(0.1, search=(0.01, 1))
        aligned: float = option(0.75, search=(0.5, 0.9), lt=1)  # the alignment's budget fraction
        rounds: int = option(2, search=(1, 5), ge=1)
        threshold: float = option(0.4, search=(0.3, 0.9), le=1)
        kept: float = option(0.5, search=(0.1, 1), le=1)  # a fraction of the images with a box

    options: Options

    @classmethod
    def stages(cls, options: Options) -> list[Stage]:
        alignment = Stage(
            MultiLevelAlignment, MultiLevelAlignment.Options(weight=options.weight), options.aligned
        )
        return [
            cls.build_translation_stage(options),
            alignment,
            Stage(cls, options, 1 - options.aligned),
        ]

    def build(self, network: Network) -> None:
        self.pseudo_labels = PseudoLabelStore()

    def detect_objects(self, images: Tensor) -> Guess:
        """Label each proposal with its best object class, if the score passes `threshold`."""
        prediction = self.predict(images)
        return select_confident(
            prediction._replace(values=F.pad(prediction.values[..., 1:], (1, 0))),
            self.options.threshold,
        )

    def refresh(self, round_: int) -> None:
        guesses = list(map(self.detect_objects, self.target.iterate_chunks()))
        self.pseudo_labels.store_labels(self.kind, guesses)
        box_mask, confidence = (
            self.pseudo_labels.labels[..., 4] != IGNORE,
            torch.cat([guess.confidence for guess in guesses]),
        )
        # Zero the rejected boxes, so that their regions count as background and are not ignored.
        self.pseudo_labels.labels[..., :4] *= box_mask[..., None]
        scores = (confidence * box_mask).sum(1) / box_mask.sum(1).clamp(min=1)
        self.register_buffer(
            "selected_count", (self.options.kept * (scores > 0).sum()).ceil().long()
        )
        self.register_buffer("ranking", scores.argsort(descending=True, stable=True))
        vars(self).pop("selected_indices", None)  # invalidate the cached property

    @cached_property
    def selected_indices(self) -> Ints:
        """The indices of the target images that this round trains on, on the CPU."""
        return self.ranking[: self.selected_count].cpu().numpy()

    def guess(self, view: View) -> Guess:
        return self.detect_objects(view.images).where(
            torch.isin(view.index, self.ranking[: self.selected_count])[:, None]
        )

    def losses(self, batch: Batch) -> Losses:
        view = batch.target
        if len(self.selected_indices):
            positions = torch.randint(len(self.selected_indices), [len(batch.labels)]).numpy()
            view = get_augmented_view(self, self.target, self.selected_indices[positions])
        source, target = self.forward_joint(batch.source.images, view.images)
        labels = self.pseudo_labels.get_labels(self.kind, view)
        pseudo_weight = 1 if len(self.selected_indices) else 0
        return {
            "task": self.kind.loss(source, batch.labels),
            "pseudo": pseudo_weight * self.kind.loss(target, labels),
        }
