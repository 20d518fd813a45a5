"""Implements domain adaptation via cross-domain mixed sampling (DACS)."""

from typing import NamedTuple

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Need, Network, View, option
from geoshift.methods.blocks.augmentation import apply_strong_augmentation
from geoshift.methods.blocks.mixing import sample_class_mask
from geoshift.methods.blocks.pseudo_labels import compute_coverage, select_confident
from geoshift.methods.blocks.teachers import TeacherStudentMethod
from geoshift.tasks.kinds.outputs import Output


class StudentBatch(NamedTuple):
    """Images for the student, with their labels and optional per-pixel loss weights."""

    images: Tensor
    labels: Tensor
    weight: Tensor | None = None


class DACS(TeacherStudentMethod):
    """Paste half of a source image's classes onto a target image that a teacher pseudo-labels."""

    card = Card(
        name="dacs",
        paper="Tranheden et al., 2021, WACV, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.IMAGES, Need.PIXELS, Need.PROBABILITIES},
        departures="Unlabeled source pixels are never pasted. Color jitter operates on z-scores, "
        "for any bands. On a track with joint BatchNorm, the teacher averages the student's "
        "statistics, where the authors' teacher uses each batch's. Its averaging horizon is a "
        "fraction of the budget, and at least the authors' 100 steps.",
        revision=2,
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 2))
        threshold: float = option(0.968, search=(0.7, 0.99), le=1)
        colour: float = option(0.25, search=(0, 0.5))
        horizon: float = option(0.0004, search=(0.0004, 0.1))
        min_horizon: int = option(100, search=(1, 100))  # in steps

    options: Options

    def get_horizon_steps(self) -> float:
        return max(super().get_horizon_steps(), self.options.min_horizon)

    def get_inference_network(self) -> Network:
        return self.network

    def guess(self, view: View) -> Guess:
        return select_confident(self.kind.predict(self.teacher(view.images)))

    def losses(self, batch: Batch) -> Losses:
        guess = self.guess(batch.target)
        confident_fraction = compute_coverage(
            guess.where(guess.confidence >= self.options.threshold)
        )
        weight = (self.options.weight * confident_fraction).expand(guess.classes.shape)
        student_batches = self.build_student_batches(
            batch, StudentBatch(batch.target.images, guess.classes, weight)
        )
        outputs = self.forward_joint(
            *(student_batch.images for student_batch in student_batches.values())
        )
        return self.compute_regularizers(outputs[0], batch) | {
            name: self.kind.loss(output, student_batch.labels, student_batch.weight)
            for (name, student_batch), output in zip(student_batches.items(), outputs, strict=True)
        }

    def build_student_batches(self, batch: Batch, target: StudentBatch) -> dict[str, StudentBatch]:
        """Return the student's batches by the name of their loss term, with the source first."""
        assert target.weight is not None
        paste_mask = sample_class_mask(batch.labels, self.kind.class_count)
        mixed = StudentBatch(
            self.augment_images(
                torch.where(paste_mask[:, None], batch.source.images, target.images)
            ),
            torch.where(paste_mask, batch.labels, target.labels),
            torch.where(paste_mask, self.options.weight, target.weight),
        )
        return {"task": StudentBatch(batch.source.images, batch.labels), "mixed": mixed}

    def augment_images(self, images: Tensor, mask_fraction: float = 0) -> Tensor:
        """Apply color jitter and blur, and mask `mask_fraction` of the patches."""
        return apply_strong_augmentation(
            self.network, images, color=self.options.colour, blur=True, mask=mask_fraction
        )

    def compute_regularizers(self, source: Output, batch: Batch) -> Losses:
        """Return additional loss terms on the source output. DACS has none."""
        return {}
