"""Implements Align and Distill (ALDI++) for object detection."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Need, View, option
from geoshift.methods.baselines.source_only_strong import SourceOnlyStrong
from geoshift.methods.blocks.augmentation import apply_strong_augmentation
from geoshift.methods.blocks.pseudo_labels import select_confident
from geoshift.methods.blocks.staging import WarmStartMethod
from geoshift.tasks.kinds.detection import DetectionOutput


class ALDI(WarmStartMethod, SourceOnlyStrong):
    """After a strongly augmented burn-in, distill all teacher detector outputs on a masked view."""

    card = Card(
        name="aldi",
        paper="Kay et al., 2025, TMLR (ALDI++), as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.BOXES},
        departures="The burn-in is source-only-strong, whose departures apply, and its final "
        "moving average is used. The mask has 16 patches along a side, and fills with the mean, "
        "not black. The two domains' losses are added, not averaged.",
    )
    traits = replace(WarmStartMethod.traits, uses_target=True)
    warm_up_method = SourceOnlyStrong

    class Options(SourceOnlyStrong.Options):
        warm_up: float = option(0.4, search=(0.2, 0.7), lt=1)
        weight: float = option(1.0, search=(0.1, 2))
        threshold: float = option(0.8, search=(0.5, 0.95), le=1)
        masked: float = option(0.5, search=(0, 0.7), le=1)

    options: Options

    def guess(self, view: View) -> Guess:
        return select_confident(self.predict(view.images), self.options.threshold)

    def losses(self, batch: Batch) -> Losses:
        options, images = self.options, batch.target.images
        masked = apply_strong_augmentation(
            self.network, images, color=options.colour, blur=True, mask=options.masked
        )
        source, student = self.forward_joint(self.augment_images(batch.source.images), masked)
        teacher = self.teacher(images)
        pseudo_labels = self.kind.pseudo_labels(
            *select_confident(self.kind.predict(teacher), options.threshold)
        )
        assert isinstance(student, DetectionOutput)
        terms = {
            name: options.weight * loss
            for name, loss in compute_distillation_losses(student, teacher, pseudo_labels).items()
        }
        return {"task": self.kind.loss(source, batch.labels), **terms}


def compute_distillation_losses(
    student: DetectionOutput, teacher: DetectionOutput, pseudo_labels: Tensor
) -> Losses:
    """Return the soft distillation losses of the region proposal network and the box head.

    The teacher's boxes in `pseudo_labels` only select the anchors and the regions on which
    `student` and `teacher` are compared.
    """
    targets = [
        target._replace(ignored_regions=target.ignored_regions[:0])
        for target in student.build_targets(pseudo_labels)
    ]
    anchor_labels, _ = student.stages.assign_anchors(student.scored_anchors, targets)
    foreground, background = (
        torch.stack(masks).bool() for masks in student.stages.rpn.fg_bg_sampler(anchor_labels)
    )
    student_objectness = student.objectness[foreground | background]
    teacher_objectness = teacher.objectness[foreground | background]
    anchor_errors = (student.deltas - teacher.deltas)[foreground].abs()

    regions = student.sample_boxes(targets)[0]
    student_logits, student_deltas = student.predict_boxes(regions)
    teacher_logits, teacher_deltas = teacher.predict_boxes(regions)
    classes, region_count = teacher_logits.argmax(1), max(len(student_logits), 1)
    box_errors = (student_deltas - teacher_deltas)[range(len(classes)), classes][classes > 0].abs()
    return {
        "objectness": F.binary_cross_entropy_with_logits(
            student_objectness, teacher_objectness.sigmoid()
        ),
        "anchors": anchor_errors.sum() / max(anchor_errors.numel(), 1),
        "classes": -(teacher_logits.softmax(1) * student_logits.log_softmax(1)).sum()
        / region_count,
        "boxes": box_errors.sum() / region_count,
    }
