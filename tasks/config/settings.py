"""The adaptation settings, and the data that a method may access in each."""

from typing import Literal, NamedTuple

from geoshift.tasks.scoring import Metric

Setting = Literal[
    "closed", "few-shot", "active", "open", "partial", "universal", "multi-source", "multi-target",
    "generalization", "source-free", "test-time",
]  # fmt: skip

OTHERS = "others"  # in a direction, all domains except the one on the opposite side
OUTLIER, UNKNOWN = "source-private", "unknown"
OPEN_METRICS: tuple[Metric, ...] = "hos", "os-star", "unk", "auroc"


class SettingSpec(NamedTuple):
    """The classes and the data that are available in one setting."""

    has_unknown: bool = False  # the target includes its private classes
    has_outliers: bool = False  # the source includes its private classes
    pooled_side: Literal["sources", "targets"] | None = None  # the side that has several domains
    has_target_pool: bool = True  # training has access to unlabeled target samples
    keeps_source: bool = True  # if false, only the first stage has access to the source

    @property
    def supports_closed_set(self) -> bool:
        """Whether the setting provides all the data that a closed-set method needs."""
        return self.has_target_pool and self.keeps_source


SETTINGS: dict[str, SettingSpec] = {
    "closed": SettingSpec(),
    "few-shot": SettingSpec(),
    "active": SettingSpec(),
    "open": SettingSpec(has_unknown=True),
    "partial": SettingSpec(has_outliers=True),
    "universal": SettingSpec(has_unknown=True, has_outliers=True),
    "multi-source": SettingSpec(pooled_side="sources"),
    "multi-target": SettingSpec(pooled_side="targets"),
    "generalization": SettingSpec(pooled_side="sources", has_target_pool=False),
    "source-free": SettingSpec(keeps_source=False),
    "test-time": SettingSpec(has_target_pool=False, keeps_source=False),
}
