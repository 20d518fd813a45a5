"""Time mapping a large synthetic scene against the bare model on in-memory tiles."""

from collections.abc import Callable
from functools import partial
from math import ceil
from pathlib import Path
from time import perf_counter

import rasterio
import torch

from geoshift.benchmark.mapping.inference import sample_inference, sliding_window
from geoshift.benchmark.mapping.models.exported_model import MODEL_SUFFIX, load_model
from geoshift.benchmark.runtime.devices import parse_devices
from geoshift.benchmark.runtime.environment import PeakMemoryMonitor, retain_freed_memory
from geoshift.benchmark.speed.rasters import write_scene, write_task
from geoshift.benchmark.speed.timing import (
    Timing,
    compare_timings,
    create_temporary_directory,
    time_call,
    time_command,
    time_python,
)

BAND_COUNT, SOURCE_SIZE = 10, 1000


def time_pixel_adaptation(directory: Path, side: int) -> Timing:
    """Time `geoshift adapt` on a scene of `side` x `side` pixels.

    The scene and the model remain in `directory`.
    """
    source = write_scene(
        directory / "source.tif", SOURCE_SIZE, BAND_COUNT, 1, directory / "labels.tif"
    )
    target = write_scene(directory / "target.tif", side, BAND_COUNT, 1.3)
    inputs = "--source", source, "--labels", directory / "labels.tif", "--target", target
    command = "-m", "geoshift", "adapt", *inputs, "--out", directory / "map.tif"
    return time_python(*command, GEOSHIFT_CACHE=str(directory / "cache"))


def benchmark_pixel_map(side: int = 10_000, repeats: int = 3) -> None:
    """Time per-pixel classification of a ten-band scene."""
    for length in round(side / 10**0.5), side:
        with create_temporary_directory() as directory:
            seconds, peak_mb, _ = time_pixel_adaptation(directory, length)
            model = load_model(directory / f"map{MODEL_SUFFIX}").to(
                device := parse_devices(None)[0]
            )
            with rasterio.open(directory / "target.tif") as scene:
                corner = scene.read(window=((0, 1024), (0, 1024)), out_dtype="f4")
            chunk = torch.from_numpy(corner).flatten(1)[
                :, : sample_inference.get_chunk_size(device)
            ]
            chunk = chunk.contiguous().to(device).T
            time_bare_model = partial(
                _time_bare_model, model.classify, chunk, ceil(length**2 / len(chunk))
            )
            title = f"Pixels at {length:,} px. `adapt` took {seconds:.1f} s and {peak_mb:.0f} MB"
            _compare_prediction(title, time_bare_model, directory, repeats)


def benchmark_dense_map(side: int = 5000, repeats: int = 3) -> None:
    """Time segmenting a four-band scene: ResNet-18, SegFormer decoder, blended 256 px windows."""
    with create_temporary_directory() as directory:
        task = write_task(directory, {}, size=256, iterations=1, batch=4)
        inputs = "--task", task, "--target", directory / "b" / "images" / "test.tif"
        command = "-m", "geoshift", "adapt", *inputs, "--out", directory / "map.tif"
        time_python(*command, GEOSHIFT_CACHE=str(directory / "cache"))
        model = load_model(directory / f"map{MODEL_SUFFIX}").to(device := parse_devices(None)[0])
        model.to(memory_format=torch.channels_last)
        batch = sliding_window.get_batch_size(256, device)
        images = torch.rand(batch, 256, 256, 4, device=device).movedim(-1, 1)
        for length in round(side / 10**0.5), side:
            write_scene(directory / "target.tif", length, 4)
            window_count = len(
                model.spec.track.build_grid(evaluation=True).compute_origins((length, length))
            )
            time_bare_model = partial(
                _time_bare_model, model.predict, images, ceil(window_count / batch)
            )
            _compare_prediction(
                f"Segmenting a scene of {length:,} px", time_bare_model, directory, repeats
            )


@torch.no_grad()
def _time_bare_model(
    predict: Callable[[torch.Tensor], object], inputs: torch.Tensor, batch_count: int
) -> Timing:
    retain_freed_memory()
    predict(inputs)
    start_time = perf_counter()
    with PeakMemoryMonitor(inputs.device) as memory:
        for _ in range(batch_count):
            predict(inputs)
        if inputs.is_cuda:
            torch.cuda.synchronize()
    return Timing(perf_counter() - start_time, memory.megabytes)


def _compare_prediction(
    title: str, time_bare_model: Callable[[], Timing], directory: Path, repeats: int
) -> None:
    model, image = str(directory / f"map{MODEL_SUFFIX}"), str(directory / "target.tif")
    variants: dict[str, Callable[[], Timing]] = {
        "bare model": time_bare_model,
        "geoshift.predict": partial(time_call, "predict", "map.tif", model=model, image=image),
        "geoshift predict": lambda: time_command(
            "predict", model, image, output_name="map.tif"
        )._replace(output=""),
    }
    compare_timings(title, variants, repeats)
