"""The image dataset of the training benchmarks, and the plain loop's run on it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from PIL import Image

from geoshift.benchmark.data.domain_store import open_store
from geoshift.benchmark.planning.plan import build_plan
from geoshift.benchmark.speed.timing import Timing, create_temporary_directory, time_python
from geoshift.tasks.config.domain import ClassFoldersDomain, Split
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.networks.backbones import build_timm_backbone
from geoshift.tasks.readers.splits import SPLITS

TASK = "scenes-small"


@dataclass(frozen=True)
class SceneSet:
    """The images of `TASK` under `root`, with a temporary working `directory`."""

    root: Path
    directory: Path
    title: str

    def build_bench_arguments(
        self, track: str, settings: dict[str, Any], *methods: str
    ) -> list[object]:
        """Return the command-line arguments of `geoshift bench` for these images."""
        [run, *_] = build_plan(task=TASK, track=track, methods=methods, settings=settings).runs
        # Download the weights now, so that no timing includes the download.
        build_timm_backbone(run.track, run.board.task.band_names)
        options = [f"--method={name}" for name in methods]
        options += [f"--set={key}={value}" for key, value in settings.items()]
        return [
            "bench",
            "--task",
            TASK,
            "--track",
            track,
            "--split=dev",
            "--data",
            self.root,
            *options,
        ]

    def time_plain_loop(
        self, method: str, settings: dict[str, Any], worker_count: int = 2
    ) -> Timing:
        """Time the plain loop in the task's first direction, on the splits that geoshift uses."""
        [run, *_] = build_plan(
            task=TASK, track="finetune", methods=[method], settings=settings
        ).runs
        task, (source, target) = run.board.task, run.direction

        def list_samples(name: str, *splits: Split) -> list[tuple[str, int]]:
            store = open_store(task, name, run.track.size, self.root)
            names, labels = store.samples.names, store.samples.labels
            directory = self.root / task.domains[name].path
            return [
                (str(directory / names[index]), int(labels[index]))
                for index in store.get_rows(*splits)
            ]

        config = {"track": run.track.model_dump(), "classes": len(task.classes), "method": method}
        config |= {"source": list_samples(source, "train"), "target": list_samples(target, *SPLITS)}
        config |= {"evaluation": list_samples(target, "dev"), "workers": worker_count}
        (file := self.directory / "job.json").write_text(json.dumps(config))
        timing = time_python(Path(__file__).with_name("plain_loop.py"), file)
        return timing._replace(output=f"accuracy {float(timing.output):.1f}")


@contextmanager
def open_scene_set(size_factor: int = 1) -> Iterator[SceneSet]:
    """Yield the real images if GEOSHIFT_DATA is set and `size_factor` is 1, else synthetic ones."""
    with (
        create_temporary_directory() as directory,
        patch.dict(os.environ, GEOSHIFT_CACHE=str(directory / "cache")),
    ):
        if (data_root := os.environ.get("GEOSHIFT_DATA")) and size_factor == 1:
            yield SceneSet(Path(data_root), directory, TASK)
        else:
            _write_synthetic_images(directory / "data", size_factor)
            yield SceneSet(
                directory / "data", directory, f"{2040 * size_factor:,} synthetic images"
            )


def _write_synthetic_images(root: Path, size_factor: int) -> None:
    """Write smooth noise images with the layout and size of the real dataset."""
    rng = np.random.default_rng(0)
    for domain, count in zip(load_task(TASK).domains.values(), (100, 70), strict=True):
        assert isinstance(domain, ClassFoldersDomain)
        for name in (domain.classes or {}).values():
            directory = root / domain.path / str(name)
            directory.mkdir(parents=True)
            for number in range(count * size_factor):
                noise = Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8))
                noise.resize((128, 128)).save(directory / f"{number}.jpg", quality=88)
