"""Implements the self-ensembling attention network (SEANet)."""

from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.augmentation import apply_strong_augmentation
from geoshift.methods.blocks.feature_maps import resize_bilinear
from geoshift.methods.blocks.teachers import TeacherStudentMethod
from geoshift.tasks.kinds.outputs import Prediction


class AttentionHead(nn.Module):
    """A head that first scales the features of each pixel by one plus its attention."""

    def __init__(self, head: nn.Module, feature_dim: int) -> None:
        super().__init__()
        self.head, self.score = head, nn.Linear(feature_dim, 1, bias=False)

    def compute_attention(self, features: Tensor) -> Tensor:
        """Map features [N, rows, columns, D] to attention in (0, 1), [N, rows, columns, 1]."""
        # Scoring before pooling and resizing is equivalent, since all three are linear.
        coarse = F.avg_pool2d(self.score(features).movedim(-1, 1), 3, 2, 1, ceil_mode=True)
        return resize_bilinear(coarse.movedim(1, -1), features.shape[1:3]).sigmoid()

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(features * (1 + self.compute_attention(features)))
        return logits


class SEANet(TeacherStudentMethod):
    """A mean teacher whose attention map selects the pixels for the consistency loss."""

    card = Card(
        name="seanet",
        paper="Xu et al., 2019, AAAI, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.PIXELS},
        departures="The teacher's BatchNorm, which the authors' network lacks, follows the "
        "track. Their averaging horizon, 100 steps of 150,000, would give no averaging on a small "
        "budget, so it is longer. The noise is their 0.1 gray levels, and the threshold is that "
        "for GTA5.",
    )
    traits = replace(TeacherStudentMethod.traits, exports_network=False)

    class Options(Method.Options):
        weight: float = option(0.3, search=(0.1, 10))
        threshold: float = option(0.1, search=(0, 0.5), le=1)
        noise: float = option(0.002, search=(0, 0.3))  # in standard deviations of the input
        horizon: float = option(0.03, search=(0.005, 0.2))

    options: Options

    def build(self, network: Network) -> None:
        network.head = AttentionHead(network.head, network.feature_dim)
        super().build(network)

    def losses(self, batch: Batch) -> Losses:
        views = [
            apply_strong_augmentation(self.network, batch.target.images, noise=self.options.noise)
            for _ in range(2)
        ]
        source, student = self.forward_joint(batch.source.images, views[0])
        teacher = self.teacher(views[1])
        attention_mask = (
            teacher.head.compute_attention(teacher.features)[..., 0] > self.options.threshold
        )
        student = replace(student, valid=student.valid * attention_mask)
        return {
            "task": self.kind.loss(source, batch.labels),
            "consistency": self.options.weight * self.kind.consistency(student, teacher),
        }

    def predict(self, images: Tensor) -> Prediction:
        return self.kind.predict(self.teacher(images))
