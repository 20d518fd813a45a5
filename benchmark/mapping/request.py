"""The options of `adapt` and `diagnose`."""

from pathlib import Path
from typing import Any

from pydantic import Field

from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.schema import Schema

MAX_QUERY_POINTS = 1000
_SCENE_ONLY_FIELDS = (
    *("field", "layer", "labels_crs", "legend", "band_map", "source_mask", "target_mask"),
    *("mask_values", "mask_bits", "target_labels", "ask"),
)


class MappingRequest(Schema):
    """The inputs and options of one `adapt` or `diagnose` call."""

    # With a task, `source` and `target` may be domain names.
    source: Path | None = None
    target: Path | None = None
    labels: Path | None = None
    task: Path | None = None
    track: str | None = None
    method: str = "auto"
    settings: dict[str, Any] = Field(default={})
    seed: int = Field(default=0, ge=0, lt=2**31)
    field: str | None = None
    layer: str | None = None
    labels_crs: str | None = None
    legend: Path | None = None
    band_map: str | None = None
    source_mask: Path | None = None
    target_mask: Path | None = None
    mask_values: list[int] = Field(default=[])
    mask_bits: list[int] = Field(default=[])
    target_labels: list[Path] = Field(default=[])
    ask: int = Field(default=0, ge=0, le=MAX_QUERY_POINTS)

    @property
    def input_paths(self) -> list[Path]:
        paths = [value for _, value in self if isinstance(value, Path)]
        return [*paths, *self.target_labels]

    def validate_options(self) -> "MappingRequest":
        """Check the combination of options, and return the request with a YAML source as `task`."""
        if self.source and self.source.suffix.lower() in (".yaml", ".yml") and not self.task:
            return self.model_copy(update={"task": self.source, "source": None}).validate_options()
        if not self.task and not (self.source and self.target):
            raise GeoshiftError("Give --source and --target, or a task file with --task.")
        if self.task and self.labels:
            raise GeoshiftError(f"A task file defines its labels. Remove --labels {self.labels}.")
        if self.track and not self.task:
            raise GeoshiftError(f"--track {self.track} requires --task.")
        if not self.labels and (
            scene_options := [key for key in _SCENE_ONLY_FIELDS if getattr(self, key)]
        ):
            option = scene_options[0].replace("_", "-")
            if option.startswith("mask"):
                option = option.removesuffix("s")
            raise GeoshiftError(f"--{option} requires a scene with --labels.")
        if (self.mask_values or self.mask_bits) and not (self.source_mask or self.target_mask):
            raise GeoshiftError("--mask-value and --mask-bit need --source-mask or --target-mask.")
        return self
