"""The schema of a domain in a task file, with one model for each reader."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from geoshift.tasks.config.bands import Bands
from geoshift.tasks.core.errors import GeoshiftError, MissingDataError
from geoshift.tasks.core.imports import ImportPath
from geoshift.tasks.core.patterns import Pattern, Patterns
from geoshift.tasks.core.schema import ClassName, Schema

# The location and attribution of the files cannot affect a score, so the board hash excludes them.
UNHASHED_DOMAIN_KEYS = {"path", "labels", "package", "credit", "terms", "get", "downloads", "count"}

Split = Literal["train", "dev", "test"]
ClassKey = int | str  # a class in the label files: an ID, a name or a color such as "#0000ff"
GROUP_BY_GROUND = "ground"  # the value of `group` that groups images by geographic location


class Download(Schema):
    """A file to download, with its checksum."""

    url: str = Field(pattern=r"^https?://")
    checksum: str = Field(pattern=r"^(md5:[0-9a-f]{32}|sha256:[0-9a-f]{64})$")
    file: str = Field(pattern=r"^\w[\w .+-]*$")  # zip and tar archives are extracted


class TorchgeoSpec(Schema):
    """A class in `torchgeo.datasets`, instantiated once for each of `splits`."""

    name: str = Field(pattern=r"^[A-Z]\w*$")
    splits: list[str] = Field(default=[])
    options: dict[str, JsonValue] = Field(default={})
    download: bool = True  # if false, the files come from `downloads` or a manual download


class BaseDomain(Schema):
    """The keys of every domain: location, attribution, bands and class mapping."""

    path: str
    package: str | None = Field(default=None, pattern=r"^\w+$")  # a package with the files
    credit: str = ""
    terms: str = ""
    get: str = ""  # instructions for a manual download
    downloads: list[Download] = Field(default=[])
    torchgeo: TorchgeoSpec | None = None  # the torchgeo dataset of these files, for any reader

    bands: Bands | None = None  # in file order; defaults to the task's bands
    band_map: dict[str, str] = Field(default={})  # task band -> substitute band of this domain
    scale: float | None = Field(default=None, gt=0)  # the pixel value that is scaled to 1.0
    nodata: Literal["nan"] | float | None = None  # defaults to the value in the file's metadata
    nodata_margin: int = Field(default=0, ge=0, le=32)  # dilation of the nodata mask, in pixels
    resolution: float | None = Field(default=None, gt=0)  # meters; defaults to the file's

    classes: dict[ClassName, ClassKey | list[ClassKey]] | None = None
    # Classes outside the shared `classes` of the task, for open, partial and universal settings.
    private: dict[str, ClassKey | list[ClassKey]] = Field(default={}, max_length=1000)
    as_source: list[ClassName] | None = None  # the classes it provides as one of several sources
    ignore: list[ClassKey] = Field(default=[])
    # The handling of labels that are neither mapped to a class nor listed in `ignore`.
    others: Literal["refuse", "ignore", "nearest"] = "refuse"

    def resolve_path(self, path: str, root: Path | None) -> Path:
        """Resolve `path` against `package` or the data directory `root`. It need not exist."""
        if self.package:
            spec = find_spec(self.package)
            if spec is None or spec.origin is None:
                raise MissingDataError(f"{path} ships in '{self.package}'. Install that package.")
            return Path(spec.origin).parent / path
        if Path(path).is_absolute():
            return Path(path)
        if root is None:
            raise MissingDataError(
                f"'{path}' is relative to the data directory, and none is set. Set GEOSHIFT_DATA "
                "or pass --data. (A path that starts with ./ is relative to the task file.)"
            )
        return root / path

    def find_existing_path(self, path: str, root: Path | None) -> Path:
        """Resolve `path`, and raise `MissingDataError` if it does not exist."""
        resolved_path = self.resolve_path(path, root)
        if resolved_path.exists():
            return resolved_path
        if root and resolved_path.is_relative_to(root) and not root.is_dir():
            raise MissingDataError(
                f"The data directory {root} does not exist. Correct GEOSHIFT_DATA or --data."
            )
        raise MissingDataError(
            f"{resolved_path} does not exist. `geoshift data fetch` downloads a task's data, or "
            "prints instructions. If the data is elsewhere, correct the data directory or the "
            "`path` in the task file."
        )

    def find_directory(self, root: Path | None) -> Path:
        """Resolve the domain's `path`, which must be an existing directory."""
        directory = self.find_existing_path(self.path, root)
        if not directory.is_dir():
            raise GeoshiftError(f"{directory} is a file. The domain's `path` must be a directory.")
        return directory


class ImageDomain(BaseDomain):
    """A collection of named images, each of which is a sample or a scene."""

    only: list[str] = Field(default=[])  # glob patterns of the image names to include
    count: int | None = Field(default=None, ge=1)  # the expected number of images
    group: str | None = Field(default=None, max_length=200)  # a regular expression, or `ground`
    group_span: int = Field(default=1, ge=1)  # consecutive numbers, or meters, in one group
    splits: dict[Split, list[str]] = Field(default={})  # glob patterns; the rest split randomly

    @model_validator(mode="after")
    def _validate_group_regex(self) -> Self:
        try:
            re.compile(self.group or "")
        except re.error as error:
            raise ValueError(
                f"group: {self.group!r} is not a regular expression ({error})"
            ) from None
        return self


class ClassFoldersDomain(ImageDomain):
    """One directory of images for each class, by default named after the class."""

    reader: Literal["class-folders"]
    format: Literal["images", "phoenix"] = "images"  # MSTAR's raw chips are Phoenix files
    crop: int | None = Field(default=None, ge=1)  # side length of the center crop, in pixels


class ClassListDomain(ImageDomain):
    """Images, and text files with one line `class.name` for each image."""

    reader: Literal["class-list"]
    images: Patterns
    labels: Pattern


class MaskDomain(ImageDomain):
    """Images with masks: index or color rasters, GeoJSON, or one binary mask for each class."""

    reader: Literal["masks"]
    images: Patterns = "images"
    labels: Pattern | dict[ClassName, Pattern] = "masks"


class ChangeDomain(ImageDomain):
    """Pairs of images from two dates, with change masks."""

    reader: Literal["change"]
    before: Patterns = "A"
    after: Patterns = "B"
    labels: Pattern | dict[ClassName, Pattern] = "label"


class PairDomain(ImageDomain):
    """Degraded images, each paired with a clear reference image."""

    reader: Literal["pairs"]
    images: Patterns
    labels: Patterns


class BaseBoxDomain(ImageDomain):
    """The handling of invalid boxes and of images without boxes."""

    bad_boxes: Literal["refuse", "clip"] = "refuse"  # boxes outside their image, or with no area
    empty_images: Literal["keep", "drop"] = "keep"  # images with no box of the task's classes


class BoxDomain(BaseBoxDomain):
    """Images with bounding box annotations."""

    reader: Literal["boxes"]
    format: Literal["coco", "yolo", "voc", "dota", "nwpu"]
    images: Patterns = "images"
    labels: Pattern = "labels"
    missing_labels: Literal["refuse", "empty"] = "refuse"


class TorchgeoDomain(BaseBoxDomain):
    """A dataset that is read through its torchgeo class."""

    reader: Literal["torchgeo"]
    torchgeo: TorchgeoSpec
    cities: dict[str, str] = Field(default={})  # So2Sat: split -> file of city names


class DatasetDomain(BaseBoxDomain):
    """A torch dataset that the user's function or class builds from the domain's `path`."""

    reader: Literal["dataset"]
    dataset: ImportPath
    options: dict[str, JsonValue] = Field(default={})  # its keyword arguments
    tile: int = Field(default=256, ge=8, le=8192)  # the side of a GeoDataset's samples, in pixels


class SimulatedSensor(Schema):
    """A simulated second sensor. Scores on its data are marked as simulated."""

    band_shift: float  # in bands
    gamma: float = Field(gt=0)
    haze: float = Field(ge=0, lt=1)  # opacity in the first band where the haze is thickest
    noise: float = Field(ge=0)  # as a fraction of each band's standard deviation


class ArrayDomain(BaseDomain):
    """The keys of domains that are stored as one data array and one label array."""

    labels: str
    key: str | None = None  # variable names, for files that contain several arrays
    labels_key: str | None = None
    ignore: list[ClassKey] = Field(default=[0])


class CubeDomain(ArrayDomain):
    """One scene and its label map. A sample is a pixel with its surrounding patch."""

    reader: Literal["cube"]
    files: Patterns | None = None  # one file for each band, if `path` is a directory
    columns: tuple[int, int] | None = None  # the first and last column, zero-based
    half: Literal["north", "south"] | None = None  # select this half of each class's pixels
    checkerboard: Literal[0, 1] | None = None  # select the split's blocks of this parity
    sensor: SimulatedSensor | None = None


class TableDomain(ArrayDomain):
    """An array of shape [samples, bands] and a vector of labels."""

    reader: Literal["table"]


Domain = Annotated[
    ClassFoldersDomain
    | ClassListDomain
    | MaskDomain
    | ChangeDomain
    | PairDomain
    | BoxDomain
    | TorchgeoDomain
    | DatasetDomain
    | CubeDomain
    | TableDomain,
    Field(discriminator="reader"),
]
