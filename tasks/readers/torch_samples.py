"""The samples of torch datasets: tensors, tuples, or dictionaries such as torchgeo's."""

from collections.abc import Mapping
from typing import Any

from geoshift.tasks.config.kind_specs import LabelType
from geoshift.tasks.core.errors import GeoshiftError

_LABEL_KEYS: dict[LabelType, tuple[str, ...]] = {
    "class": ("label", "target"),
    "mask": ("mask", "label", "target"),
    "image": ("target", "mask", "label"),
}


def get_image(sample: Any) -> Any:
    """Return the image of a sample, or the images of a collated batch."""
    if isinstance(sample, Mapping):
        return _get_value(sample, ("image",))
    return sample[0] if isinstance(sample, list | tuple) else sample


def get_label(sample: Any, label_type: LabelType) -> Any:
    """Return the label of a sample: for boxes, their [boxes, 4] corners and their classes."""
    if isinstance(sample, list | tuple) and len(sample) > 1:
        sample = sample[1]
    elif not isinstance(sample, Mapping):
        raise GeoshiftError(
            "A labeled sample must be a tuple (image, label) or a dictionary, not a "
            f"{type(sample).__name__} without a label."
        )
    if label_type != "boxes":
        is_mapping = isinstance(sample, Mapping)
        return _get_value(sample, _LABEL_KEYS[label_type]) if is_mapping else sample
    if isinstance(sample, list | tuple):  # torchvision's collation: a dictionary for each image
        return tuple(zip(*(get_label((None, item), "boxes") for item in sample), strict=True))
    return _get_value(sample, ("bbox_xyxy", "boxes")), _get_value(sample, ("labels", "label"))


def _get_value(sample: Any, keys: tuple[str, ...]) -> Any:
    available = list(sample) if isinstance(sample, Mapping) else []
    for key in keys:
        if key in available:
            return sample[key]
    raise GeoshiftError(
        f"A sample needs the key {' or '.join(map(repr, keys))}, but has {available or 'no keys'}."
    )
