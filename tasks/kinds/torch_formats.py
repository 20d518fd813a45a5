"""Convert between the labels and predictions of a kind and the usual formats of torch programs."""

from abc import ABC, abstractmethod
from typing import Any

import torch
import torchmetrics
from torch import Tensor
from torchmetrics import classification, image
from torchmetrics.detection import MeanAveragePrecision

from geoshift.tasks.config.kind_specs import KINDS
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.tiling import Grid
from geoshift.tasks.kinds.detection import iterate_windows, merge_windows
from geoshift.tasks.kinds.outputs import Prediction
from geoshift.tasks.readers.torch_samples import get_image, get_label

VOID_MASK_VALUE = 255  # ignored in a mask, like any negative value


class TorchFormat(ABC):
    """The formats of one kind. Every method takes a batch, as a tensor or as a list of samples."""

    def __init__(self, kind_name: str, class_count: int) -> None:
        self.spec, self.class_count = KINDS[kind_name], class_count

    def convert_images(self, images: Any) -> Tensor:
        """Return float32 [N, channels, ...]. Bytes are divided by 255, and dates are stacked."""
        batch = _stack(images, "images")
        batch = batch / 255 if batch.dtype == torch.uint8 else batch.float()
        return batch.flatten(1, 2) if batch.ndim == 5 and len(self.spec.dates) > 1 else batch

    def split_batch(self, batch: Any) -> tuple[Tensor, Any]:
        """Return the converted images of a collated `batch`, and its labels as they are."""
        return self.convert_images(get_image(batch)), get_label(batch, self.spec.label_type)

    @abstractmethod
    def convert_labels(self, labels: Any, images: Tensor) -> Tensor:
        """Return `labels` as `Kind.loss` takes them."""

    @abstractmethod
    def make_example_labels(self, images: Tensor) -> Tensor:
        """Return arbitrary labels of `images`, as `Kind.loss` takes them."""

    @abstractmethod
    def export_prediction(self, prediction: Prediction, images: Tensor) -> Any:
        """Return `prediction` in the format that torchvision's models and torchmetrics use."""

    @abstractmethod
    def build_metrics(self, predictions: Any) -> dict[str, torchmetrics.Metric]:
        """Return the kind's metrics for exported `predictions`, by name."""

    def get_metric_inputs(self, predictions: Any, labels: Any, images: Tensor) -> tuple[Any, Any]:
        """Return the arguments of the metrics' `update`."""
        return predictions, self.convert_labels(labels, images)

    def _check_classes(self, classes: Tensor, first: int = 0) -> None:
        last = first + self.class_count - 1
        is_invalid = (classes < first) | (classes > last) | (classes != classes.long())
        if is_invalid.any():
            raise GeoshiftError(
                f"With num_classes={self.class_count}, a label must be an integer from {first} to "
                f"{last}, not {classes[is_invalid][0].item()}."
            )


class _ClassFormat(TorchFormat):
    """Probabilities are [N, classes]. A method that rejects samples adds a last, unknown class."""

    def convert_labels(self, labels: Any, images: Tensor) -> Tensor:
        classes = _stack(labels, "labels")
        if classes.numel() != len(images):
            raise GeoshiftError(
                f"A label must be one class index, not a tensor of shape {list(classes.shape[1:])}."
            )
        self._check_classes(classes)
        return classes.flatten().long()

    def make_example_labels(self, images: Tensor) -> Tensor:
        return torch.arange(len(images)) % self.class_count

    def export_prediction(self, prediction: Prediction, images: Tensor) -> Tensor:
        if prediction.rejected is None:
            return prediction.values
        rejected = prediction.rejected.to(prediction.values)[:, None]
        return torch.cat([prediction.values * (1 - rejected), rejected], 1)

    def build_metrics(self, predictions: Tensor) -> dict[str, torchmetrics.Metric]:
        count = predictions.shape[1]
        return {
            "accuracy": classification.MulticlassAccuracy(count, average="micro"),
            "class_mean": _ClassMeanRecall(count, average=None),
            "kappa": classification.MulticlassCohenKappa(count),
            "mean_f1": classification.MulticlassF1Score(count),
        }

    def get_metric_inputs(self, predictions: Any, labels: Any, images: Tensor) -> tuple[Any, Any]:
        if predictions.shape[1] == self.class_count:
            return predictions.argmax(1), self.convert_labels(labels, images)
        return predictions.argmax(1), _stack(labels, "labels").flatten().clamp(max=self.class_count)


class _ClassMeanRecall(classification.MulticlassRecall):
    """The mean recall of the classes that have samples. torchmetrics counts predicted ones too."""

    def compute(self) -> Tensor:
        true_positives, _, _, false_negatives = self._final_state()
        return (true_positives / (true_positives + false_negatives)).nanmean()


class _MaskFormat(TorchFormat):
    """Masks are [N, H, W], and probabilities [N, classes, H, W]."""

    def convert_labels(self, labels: Any, images: Tensor) -> Tensor:
        masks = _stack(labels, "masks")
        masks = masks.squeeze(1) if masks.ndim == 4 else masks
        if masks.shape[1:] != images.shape[2:]:
            raise GeoshiftError(
                f"A mask must have the shape {list(images.shape[2:])} of its image, not "
                f"{list(masks.shape[1:])}."
            )
        masks = masks if masks.is_floating_point() else masks.long()
        is_ignored = (masks < 0) | (masks == VOID_MASK_VALUE)
        if len(self.spec.dates) > 1 and (masks == VOID_MASK_VALUE).any():
            raise GeoshiftError(
                "255 in a change mask may mean changed or unlabeled. Use 1 or -1, respectively."
            )
        self._check_classes(masks[~is_ignored])
        return masks.masked_fill(is_ignored, IGNORE).to(torch.int8)

    def make_example_labels(self, images: Tensor) -> Tensor:
        classes = torch.arange(images[:, 0].numel()) % self.class_count
        return classes.view(images[:, 0].shape).to(torch.int8)

    def export_prediction(self, prediction: Prediction, images: Tensor) -> Tensor:
        return prediction.values.movedim(-1, 1)

    def build_metrics(self, predictions: Tensor) -> dict[str, torchmetrics.Metric]:
        count, options = self.class_count, dict[str, Any](ignore_index=IGNORE)
        if len(self.spec.dates) > 1:
            return {
                "f1": classification.BinaryF1Score(**options),
                "iou": classification.BinaryJaccardIndex(**options),
                "kappa": classification.BinaryCohenKappa(**options),
            }
        return {
            "miou": classification.MulticlassJaccardIndex(count, **options),
            "mean_f1": classification.MulticlassF1Score(count, **options),
            "accuracy": classification.MulticlassAccuracy(count, average="micro", **options),
        }

    def get_metric_inputs(self, predictions: Any, labels: Any, images: Tensor) -> tuple[Any, Any]:
        return predictions.argmax(1), self.convert_labels(labels, images).long()


class _BoxFormat(TorchFormat):
    """As in torchvision, boxes are corners in pixels and classes count from 1."""

    def convert_labels(self, labels: Any, images: Tensor) -> Tensor:
        targets = self._build_targets(labels)
        max_count = max(1, *(len(target["boxes"]) for target in targets))
        converted = torch.zeros(len(targets), max_count, 5)
        converted[..., 4] = IGNORE
        for rows, target in zip(converted, targets, strict=True):
            boxes = (target["boxes"] / images.shape[-1]).clamp(0, 1)
            has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
            rows[: has_area.sum()] = torch.column_stack([boxes, target["labels"] - 1])[has_area]
        return converted

    def _build_targets(self, labels: Any) -> list[dict[str, Tensor]]:
        targets = []
        for boxes, classes in zip(*labels, strict=True):
            boxes, classes = torch.as_tensor(boxes).view(-1, 4), torch.as_tensor(classes).flatten()
            self._check_classes(classes, first=1)
            if (is_inverted := (boxes[:, 2:] < boxes[:, :2]).any(1)).any():
                box = boxes[is_inverted][0].tolist()
                raise GeoshiftError(f"A box must be (left, top, right, bottom), not {box}.")
            targets.append({"boxes": boxes.as_subclass(Tensor).float(), "labels": classes.long()})
        return targets

    def make_example_labels(self, images: Tensor) -> Tensor:
        return torch.tensor([0.25, 0.25, 0.75, 0.75, 0]).repeat(len(images), 1, 1)

    def export_prediction(self, prediction: Prediction, images: Tensor) -> list[dict[str, Tensor]]:
        windows, size = iterate_windows(iter([prediction.cpu()])), images.shape[-1]
        detections = [
            torch.from_numpy(merge_windows(windows, Grid(size, 0), (size, size))).to(images)
            for _ in images
        ]
        return [
            {"boxes": rows[:, :4], "labels": rows[:, 4].long() + 1, "scores": rows[:, 5]}
            for rows in detections
        ]

    def build_metrics(self, predictions: Any) -> dict[str, torchmetrics.Metric]:
        return {"map50": _AveragePrecision("map_50"), "map": _AveragePrecision("map")}

    def get_metric_inputs(self, predictions: Any, labels: Any, images: Tensor) -> tuple[Any, Any]:
        return predictions, self._build_targets(labels)


class _AveragePrecision(MeanAveragePrecision):
    """One of the values that `MeanAveragePrecision` computes, so that it can be logged."""

    def __init__(self, key: str) -> None:
        super().__init__()
        self.key, self.warn_on_many_detections = key, False

    def compute(self) -> Any:
        return super().compute()[self.key]


class _ImageFormat(TorchFormat):
    """Reference and restored images are [N, bands, H, W], with values from 0 to 1."""

    def convert_labels(self, labels: Any, images: Tensor) -> Tensor:
        references = self.convert_images(labels)
        if references.shape != images.shape:
            raise GeoshiftError(
                f"A reference must have the shape {list(images.shape[1:])} of its image, not "
                f"{list(references.shape[1:])}."
            )
        if (peak := references.nan_to_num().max()) > 2:
            raise GeoshiftError(f"Scale reference images to 0..1. One has the value {peak:g}.")
        return references.movedim(1, -1)

    def make_example_labels(self, images: Tensor) -> Tensor:
        return images.movedim(1, -1)

    def export_prediction(self, prediction: Prediction, images: Tensor) -> Tensor:
        return prediction.values.movedim(-1, 1).clamp(0, 1)

    def build_metrics(self, predictions: Tensor) -> dict[str, torchmetrics.Metric]:
        return {
            "psnr": image.PeakSignalNoiseRatio(data_range=1.0, dim=(1, 2, 3)),
            "ssim": image.StructuralSimilarityIndexMeasure(data_range=1.0),
        }

    def get_metric_inputs(self, predictions: Any, labels: Any, images: Tensor) -> tuple[Any, Any]:
        return predictions, self.convert_labels(labels, images).movedim(-1, 1)


def _stack(values: Any, description: str) -> Tensor:
    """Return a batch as one plain tensor. A list holds tensors, arrays or numbers."""
    if not isinstance(values, list | tuple):
        return torch.as_tensor(values).as_subclass(Tensor)
    try:
        tensors = [torch.as_tensor(value).as_subclass(Tensor) for value in values]
    except (TypeError, ValueError, RuntimeError):
        raise GeoshiftError(
            f"The {description} must be tensors or arrays, not {type(values[0]).__name__}. "
            "Convert them in the dataset's transform."
        ) from None
    if len(shapes := {tuple(tensor.shape) for tensor in tensors}) > 1:
        raise GeoshiftError(
            f"The {description} must have one shape, but have {' and '.join(map(str, shapes))}. "
            "Resize or crop them in the dataset's transform."
        )
    return torch.stack(tensors)


def build_torch_format(kind_name: str, class_count: int) -> TorchFormat:
    formats: dict[str, Any] = {
        "class": _ClassFormat,
        "mask": _MaskFormat,
        "boxes": _BoxFormat,
        "image": _ImageFormat,
    }
    torch_format: TorchFormat = formats[KINDS[kind_name].label_type](kind_name, class_count)
    return torch_format
