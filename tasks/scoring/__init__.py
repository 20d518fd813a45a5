"""Metrics computed from statistics that are additive over test groups, without torch."""

from typing import Annotated, Any

from pydantic import Discriminator, Tag

from geoshift.tasks.scoring.base import SCORER_REVISION, Metric
from geoshift.tasks.scoring.confusion import ConfusionStatistics
from geoshift.tasks.scoring.matches import DetectionStatistics
from geoshift.tasks.scoring.quality import ImageQualityStatistics
from geoshift.tasks.scoring.rejections import OpenSetStatistics
from geoshift.tasks.scoring.user_metric import UserMetricStatistics


def _get_statistics_tag(content: Any) -> str:
    """Identify the statistics class of `content` by a key that only this class has.

    This is faster than trying each member of the union, and gives clearer errors.
    """
    keys = content if isinstance(content, dict) else getattr(content, "__dict__", {})
    tags_by_key = {"objects": "matches", "psnr": "quality", "bin": "rejections", "draws": "user"}
    return next((tag for key, tag in tags_by_key.items() if key in keys), "confusion")


Statistics = Annotated[
    Annotated[ConfusionStatistics, Tag("confusion")]
    | Annotated[UserMetricStatistics, Tag("user")]
    | Annotated[OpenSetStatistics, Tag("rejections")]
    | Annotated[DetectionStatistics, Tag("matches")]
    | Annotated[ImageQualityStatistics, Tag("quality")],
    Discriminator(_get_statistics_tag),
]

__all__ = [
    "SCORER_REVISION",
    "ConfusionStatistics",
    "DetectionStatistics",
    "ImageQualityStatistics",
    "Metric",
    "OpenSetStatistics",
    "Statistics",
    "UserMetricStatistics",
]
