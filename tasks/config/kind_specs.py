"""Static properties of each task kind, for code that must not import torch."""

from typing import Literal, NamedTuple

from geoshift.tasks.scoring import Metric

KindName = Literal["classification", "segmentation", "change", "detection", "dehazing"]
# The label of one sample: a class, a class for each pixel, boxes, or a reference image.
LabelType = Literal["class", "mask", "boxes", "image"]


class KindSpec(NamedTuple):
    """The label type of a task kind, and the metrics, readers and decoders that it supports."""

    revision: int  # increment it, and its tasks' versions, with any change that affects scores
    label_type: LabelType
    metrics: tuple[Metric, ...]  # all reported metrics; the first is the default for ranking
    readers: tuple[str, ...]
    decoders: tuple[str, ...] = ()
    dates: tuple[str, ...] = ("",)  # the acquisitions whose bands are stacked in one sample


_DECODERS = ("unet", "deeplabv3plus", "segformer")
KINDS: dict[str, KindSpec] = {
    "classification": KindSpec(
        revision=1,
        label_type="class",
        metrics=("accuracy", "class-mean", "kappa", "mean-f1"),
        readers=("class-folders", "class-list", "cube", "table", "torchgeo", "dataset"),
    ),
    "segmentation": KindSpec(
        revision=1,
        label_type="mask",
        metrics=("miou", "mean-f1", "accuracy"),
        readers=("masks", "torchgeo", "dataset"),
        decoders=(*_DECODERS, "light"),
    ),
    "change": KindSpec(
        revision=1,
        label_type="mask",
        metrics=("f1", "iou", "kappa"),
        readers=("change", "dataset"),
        decoders=(*_DECODERS, "light"),
        dates=("before", "after"),
    ),
    "detection": KindSpec(
        revision=2,
        label_type="boxes",
        metrics=("map50", "map"),
        readers=("boxes", "torchgeo", "dataset"),
        decoders=("faster-rcnn",),
    ),
    "dehazing": KindSpec(
        revision=1,
        label_type="image",
        metrics=("psnr", "ssim", "sam"),
        readers=("pairs", "dataset"),
        decoders=_DECODERS,
    ),
}
