"""The requirements that a method can declare, and the boards that satisfy them."""

from collections.abc import Set
from enum import StrEnum

from geoshift.tasks.config.task import Task
from geoshift.tasks.config.track import SPECTRAL_SPATIAL, UNWEIGHTED_CLASSIFIERS, Track


class Need(StrEnum):
    """A requirement of a method. Its value completes the message "it needs ..."."""

    FEATURES = "features for each unit"
    PROBABILITIES = "class probabilities"
    IMAGES = "raw images"
    SCENES = "whole images, not pixel patches"
    VECTORS = "frozen feature vectors"
    TRANSLATOR = "a track with a translator"
    TEST_IMAGES = "a transductive task"
    PAIRS = "co-registered pairs of dates"
    RESTORATION = "images as outputs"
    RESTYLING = "labels that stay valid when colors change"
    PIXELS = "an output at each pixel"
    BOXES = "boxes as outputs"
    MAPS = "a head that reads maps, not only their means"
    FREE_NORM = "features whose length can grow"
    ONE_CLASS = "one class for each sample"
    TARGET_LABELS = "a task with an honest target-only ceiling"
    SHOTS = "a few target labels"
    ORACLE = "an oracle to query"
    TWINS = "co-registered domains"
    WEIGHTS = "a classifier that takes sample weights"
    CLASSIFIER = "a track with a classifier"
    PATHS = "the spectral-spatial backbone"


_CLASSIFICATION_NEEDS = (
    Need.VECTORS,
    Need.SHOTS,
    Need.ORACLE,
    Need.TWINS,
    Need.CLASSIFIER,
    Need.PATHS,
)
# The needs that each kind can satisfy. A particular task or track may satisfy only a subset.
_KIND_SPECIFIC_NEEDS = {
    "classification": {Need.PROBABILITIES, Need.FREE_NORM, Need.ONE_CLASS, *_CLASSIFICATION_NEEDS},
    "segmentation": {Need.PROBABILITIES, Need.FREE_NORM, Need.MAPS, Need.PIXELS},
    "change": {Need.PROBABILITIES, Need.FREE_NORM, Need.MAPS, Need.PIXELS, Need.PAIRS},
    "detection": {Need.PROBABILITIES, Need.MAPS, Need.BOXES},
    "dehazing": {Need.RESTORATION, Need.MAPS, Need.PIXELS},
}
SUPPORTED_NEEDS_BY_KIND = {
    kind: frozenset(Need).difference(*_KIND_SPECIFIC_NEEDS.values()) | specific_needs
    for kind, specific_needs in _KIND_SPECIFIC_NEEDS.items()
}
# A reference image keeps its colors, so a restyled input would no longer be its pair.
SUPPORTED_NEEDS_BY_KIND["dehazing"] -= {Need.RESTYLING, Need.TRANSLATOR}


def list_supporting_kinds(needs: Set[Need]) -> list[str]:
    """Return the task kinds that can satisfy all of `needs`."""
    return [
        kind
        for kind, supported_needs in SUPPORTED_NEEDS_BY_KIND.items()
        if needs <= supported_needs
    ]


def get_supported_needs(task: Task, track: Track) -> frozenset[Need]:
    """Return the needs that `track` of `task` satisfies."""
    availability = {
        Need.IMAGES: track.mode == "finetune",
        Need.SCENES: task.patch is None,
        Need.VECTORS: track.mode == "frozen",
        Need.TRANSLATOR: track.translator is not None,
        Need.TEST_IMAGES: task.transductive,
        Need.TARGET_LABELS: bool(task.ceiling) and not task.setting_spec.has_unknown,
        Need.SHOTS: task.shots is not None,
        Need.ORACLE: task.queries is not None,
        Need.TWINS: task.coregistered,
        Need.WEIGHTS: track.classifier not in UNWEIGHTED_CLASSIFIERS,
        Need.CLASSIFIER: track.classifier is not None,
        Need.PATHS: track.backbone == SPECTRAL_SPATIAL,
    }
    return frozenset(
        need for need in SUPPORTED_NEEDS_BY_KIND[task.kind] if availability.get(need, True)
    )
