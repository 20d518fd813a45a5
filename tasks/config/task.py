"""The schemas of task and suite files, and the board that a task and a track define."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from math import isclose
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from geoshift.tasks.config import lcz, validation
from geoshift.tasks.config.bands import RGB, Bands, get_band_names
from geoshift.tasks.config.domain import (
    UNHASHED_DOMAIN_KEYS,
    BaseDomain,
    CubeDomain,
    DatasetDomain,
    Domain,
)
from geoshift.tasks.config.kind_specs import KINDS, KindName, LabelType
from geoshift.tasks.config.settings import (
    OPEN_METRICS,
    OTHERS,
    OUTLIER,
    SETTINGS,
    UNKNOWN,
    Setting,
    SettingSpec,
)
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.core.imports import (
    Definition,
    ImportPath,
    add_import_directory,
    import_definition,
    is_import_path,
)
from geoshift.tasks.core.schema import ClassName, Name, Schema
from geoshift.tasks.scoring import SCORER_REVISION, Metric

ScoredSplit = Literal["dev", "test"]


class Direction(NamedTuple):
    """An ordered pair of source and target domain names."""

    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}->{self.target}"


class SplitConfig(Schema):
    """The train, dev and test fractions, and how samples are assigned to them."""

    train: float = Field(default=0.5, gt=0)
    dev: float = Field(default=0.2, gt=0)
    test: float = Field(default=0.3, gt=0)
    seed: int = 0
    block: int | None = Field(default=None, ge=1)  # side length of spatial blocks, in pixels
    by: Literal["block", "polygon"] = "block"  # the unit that cubes are split by

    @model_validator(mode="after")
    def _validate_fractions(self) -> Self:
        if not isclose(self.train + self.dev + self.test, 1, abs_tol=1e-6):
            raise ValueError(
                "train, dev and test must add up to 1, "
                f"got {self.train}, {self.dev} and {self.test}"
            )
        return self


class QueryBudget(Schema):
    """The labeling budget of the active setting: `rounds` rounds of `batch` queries each."""

    rounds: int = Field(ge=1, le=1000)
    batch: int = Field(ge=1)


class Task(Schema):
    """A validated task file: domains, classes, setting, metric and tracks."""

    format: Literal[1] = 1
    name: Name
    version: int = Field(ge=1)
    description: str = ""
    access: Literal["open", "maintainer-run"] = "open"
    kind: KindName
    setting: Setting
    classes: list[ClassName]
    legend: Literal["lcz"] | None = None
    subsets: dict[Name, list[ClassName]] = Field(default={})  # class groups with separate scores
    rare: list[ClassName] = Field(default=[])  # classes that a training split may lack
    bands: Bands = RGB
    own_bands: bool = False  # domains keep their native bands, over the same wavelength range
    coregistered: bool = False  # the domains are cubes on one grid
    resolution: float | None = Field(default=None, gt=0)  # meters per pixel after resampling
    zoom: float = Field(default=1.0, gt=0, le=8)  # an additional resampling factor
    domains: dict[Name, Domain] = Field(max_length=64)
    split: SplitConfig = SplitConfig()
    transductive: bool = False  # the unlabeled pool includes the dev and test images
    # The unlabeled pool of a cube. `classes` reveals which pixels are labeled, so it is opt-in.
    pool: Literal["scene", "classes"] = "scene"
    # Whether `target-only` is a valid upper bound. If "inflated", it runs but no gap is computed.
    ceiling: Literal[True, False, "inflated"] = True
    patch: int | None = Field(default=None, ge=1, le=63)
    source_per_class: int | None = Field(default=None, ge=1)
    shots: int | None = Field(default=None, ge=1)  # labeled target samples per class
    queries: QueryBudget | None = None
    metric: Metric | ImportPath = "accuracy"
    seeds: list[int] = Field(default=[0, 1, 2])
    tracks: dict[Name, Track] = Field(min_length=1)

    _directory: Path | None = None  # the directory of the task file

    @property
    def setting_spec(self) -> SettingSpec:
        return SETTINGS[self.setting]

    @property
    def label_type(self) -> LabelType:
        return KINDS[self.kind].label_type

    @property
    def dates(self) -> tuple[str, ...]:
        """The names of the acquisitions whose bands are stacked in one sample."""
        return KINDS[self.kind].dates

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """All reported metrics."""
        return OPEN_METRICS if self.setting_spec.has_unknown else KINDS[self.kind].metrics

    @property
    def scored_classes(self) -> list[str]:
        """The shared classes, then one merged class for each side that has private classes."""
        outlier_classes = [OUTLIER] if self.setting_spec.has_outliers else []
        unknown_classes = [UNKNOWN] if self.setting_spec.has_unknown else []
        return [*self.classes, *outlier_classes, *unknown_classes]

    def get_domain_classes(self, domain: BaseDomain) -> list[str]:
        """Return the shared classes, followed by the private classes of `domain`."""
        return [*self.classes, *domain.private]

    @property
    def directions(self) -> list[Direction]:
        if self.setting_spec.pooled_side == "sources":
            return [Direction(OTHERS, name) for name in self.domains]
        return [Direction(*pair) for pair in permutations(self.domains, 2)]

    @property
    def band_names(self) -> list[str]:
        return get_band_names(self.bands)

    @property
    def simulated(self) -> bool:
        """Whether any domain uses a simulated sensor."""
        return any(
            isinstance(domain, CubeDomain) and domain.sensor for domain in self.domains.values()
        )

    @property
    def dense(self) -> bool:
        """Whether the samples are scenes of arbitrary size, which are split into tiles."""
        return self.label_type != "class"

    @property
    def class_subsets(self) -> dict[str, list[int]]:
        """The class indices of each named subset, including those of the LCZ legend."""
        subsets = {**(lcz.SUBSETS if self.legend else {}), **self.subsets}
        return {
            name: [index for index, label in enumerate(self.classes) if label in members]
            for name, members in subsets.items()
        }

    def get_domain_bands(self, domain: BaseDomain) -> list[str]:
        """Return the bands that the samples of `domain` have after loading."""
        return get_band_names(domain.bands) if self.own_bands and domain.bands else self.band_names

    def get_file_bands(self, domain: BaseDomain) -> list[str]:
        """Return the band in the files of `domain` for each band of `get_domain_bands`."""
        substitutes = {
            task_band.lower(): file_band.lower() for task_band, file_band in domain.band_map.items()
        }
        return [substitutes.get(band, band) for band in self.get_domain_bands(domain)]

    def import_user_code(self, track: Track | None = None) -> list[Definition]:
        """Import the functions that the task's datasets and metric, and `track`, refer to.

        If there are any, the task file's directory and the working directory are added to
        `sys.path`. Loading a task does neither, so that an untrusted file can be read.
        """
        paths = [d.dataset for d in self.domains.values() if isinstance(d, DatasetDomain)]
        paths += [self.metric] if is_import_path(self.metric) else []
        paths += track.import_paths if track else []
        for directory in filter(None, [self._directory, Path.cwd()]) if paths else ():
            add_import_directory(directory)
        return list(map(import_definition, paths))

    def __eq__(self, other: object) -> bool:
        """Compare the fields only, so that the location of the file does not count."""
        return isinstance(other, Task) and vars(self) == vars(other)

    @model_validator(mode="before")
    @classmethod
    def _apply_kind_defaults(cls, content: Any) -> Any:
        if not isinstance(content, dict) or str(content.get("kind")) not in KINDS:
            return content
        classes = ["unchanged", "changed"] if content["kind"] == "change" else []
        setting_spec = SETTINGS.get(str(content.get("setting")))
        metrics = (
            OPEN_METRICS
            if setting_spec and setting_spec.has_unknown
            else KINDS[content["kind"]].metrics
        )
        return {"metric": metrics[0], "classes": classes, **content}

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        validation.validate_task(self)
        return self


@dataclass(frozen=True)
class Board:
    """One version of a task on one track."""

    task: Task
    name: str  # the name of the track

    @property
    def track(self) -> Track:
        return self.task.tracks[self.name]

    @cached_property
    def hash(self) -> str:
        """A digest of all configuration that can affect a score.

        Default values are excluded, so that adding a key to the schema preserves existing hashes.
        """
        task = self.task.model_dump(
            mode="json",
            exclude_defaults=True,
            exclude={
                **dict.fromkeys(("name", "version", "description", "access", "tracks"), True),
                "coregistered": True,  # it enables more methods without affecting the others
                "domains": {"__all__": UNHASHED_DOMAIN_KEYS},
            },
        )
        track = self.track.model_dump(mode="json", exclude_defaults=True)
        if self.track.uses_checkpoint_file:  # the identity of a run covers its content
            track["backbone"] = Path(self.track.backbone).name
        return compute_digest(task, track, KINDS[self.task.kind].revision, SCORER_REVISION)


class SuiteItem(Schema):
    """A task in a suite, optionally restricted to certain tracks and methods."""

    task: str
    tracks: list[Name] | None = None  # defaults to all tracks
    methods: list[Name] | None = None  # defaults to all applicable methods


class Suite(Schema):
    """A named, versioned list of tasks."""

    format: Literal[1] = 1
    name: Name
    version: int = Field(ge=1)
    description: str = ""
    tasks: list[SuiteItem] = Field(min_length=1)
