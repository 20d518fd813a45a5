"""The outputs of one run, before they are written to its directory."""

from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from geoshift.benchmark.runtime.cache import get_cache_directory
from geoshift.leaderboard.record import Record


class PredictionArchive(ZipFile):
    """An .npz file that is written one array at a time, so that only one scene is in memory."""

    def __init__(self) -> None:
        self.file = SpooledTemporaryFile(2**26, dir=str(get_cache_directory("stages")))  # noqa: SIM115
        super().__init__(self.file, "w", ZIP_DEFLATED, compresslevel=1)

    def add_array(self, name: str, array: NDArray[Any]) -> None:
        with self.open(f"{name}.npy", "w", force_zip64=True) as stream:
            np.save(stream, array)


@dataclass(frozen=True)
class RunResult:
    """The files of a run directory. A failed run has a `traceback` and no `predictions`."""

    record: Record
    predictions: PredictionArchive | None
    analysis: dict[str, Any]
    traceback: str
    translation_sheet: Image | None = None
    weights: bytes | None = None
