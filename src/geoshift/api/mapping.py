"""The public functions that classify user-supplied imagery and measure its domain shift."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from geoshift.api.sweeps import resolve_data_root
from geoshift.tasks.core.errors import GeoshiftError, validate_model

if TYPE_CHECKING:
    from geoshift.benchmark.mapping.diagnostics.shift import Diagnosis
    from geoshift.benchmark.mapping.job import MappingJob

StrPath = str | Path
GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 128 * 2**20,
    "GDAL_TIFF_INTERNAL_MASK": True,
    "GDAL_NUM_THREADS": "ALL_CPUS",
}


class MappingResult(NamedTuple):
    """The files that were written, and the notes that were reported during the run."""

    files: list[Path]
    notes: list[str]


def adapt(
    source: StrPath | None = None,
    labels: StrPath | None = None,
    target: StrPath | None = None,
    *,
    out: StrPath,
    overwrite: bool = False,
    data: StrPath | None = None,
    device: str | int | None = None,
    quiet: bool = False,
    **options: Any,
) -> MappingResult:
    """Train on `source`, and write the map of `target` to `out`, with a model and a report.

    Args:
        **options: The options of `geoshift adapt`, with underscores. `settings`, `mask_values`,
            `mask_bits` and `target_labels` each take a collection of all their values.
    """
    request = {"source": source, "labels": labels, "target": target, **options}
    with _open_job(request, overwrite, data, device, quiet) as job:
        from geoshift.benchmark.mapping.adapt import run_adaptation

        run_adaptation(job, Path(out))
    return MappingResult(job.outputs.files, job.reporter.notes)


def diagnose(
    source: StrPath | None = None,
    labels: StrPath | None = None,
    target: StrPath | None = None,
    *,
    out: StrPath,
    overwrite: bool = False,
    data: StrPath | None = None,
    device: str | int | None = None,
    quiet: bool = False,
    **options: Any,
) -> "Diagnosis":
    """Measure the domain shift, and write report.html and shift.json to the directory `out`."""
    request = {"source": source, "labels": labels, "target": target, **options}
    with _open_job(request, overwrite, data, device, quiet) as job:
        from geoshift.benchmark.mapping.diagnose import run_diagnosis

        return run_diagnosis(job, Path(out))


def predict(
    model: StrPath,
    image: StrPath,
    *,
    out: StrPath,
    band_map: str | None = None,
    mask: StrPath | None = None,
    mask_values: Sequence[int] = (),
    mask_bits: Sequence[int] = (),
    align: bool = False,
    trust_code: bool = False,
    overwrite: bool = False,
    device: str | int | None = None,
    quiet: bool = False,
) -> MappingResult:
    """Apply a model that `adapt` saved to a scene, or to images from its target domain."""
    from geoshift.benchmark.mapping.models.exported_model import load_model
    from geoshift.benchmark.mapping.predict import SceneOptions, run_prediction

    scene_options = SceneOptions(
        band_map=band_map,
        mask=Path(mask) if mask else None,
        mask_values=mask_values,
        mask_bits=mask_bits,
        align=align,
    )
    input_paths = [Path(path) for path in (model, image, mask) if path]
    with _open_runtime(input_paths, overwrite, device, quiet) as runtime:
        outputs, torch_device, reporter, stack = runtime
        run_prediction(
            load_model(Path(model), trust_code),
            Path(image),
            Path(out),
            scene_options,
            outputs,
            torch_device,
            reporter,
            stack,
        )
    return MappingResult(outputs.files, reporter.notes)


@contextmanager
def _open_job(
    options: dict[str, Any], overwrite: bool, data: StrPath | None, device: Any, quiet: bool
) -> Iterator["MappingJob"]:
    from geoshift.benchmark.mapping.request import MappingRequest

    request = validate_model(MappingRequest, options, "The options").validate_options()
    from geoshift.benchmark.mapping.job import MappingJob

    with _open_runtime(request.input_paths, overwrite, device, quiet) as runtime:
        outputs, torch_device, reporter, stack = runtime
        yield MappingJob(request, resolve_data_root(data), outputs, torch_device, reporter, stack)


@contextmanager
def _open_runtime(
    input_paths: list[Path], overwrite: bool, device: Any, quiet: bool
) -> Iterator[Any]:
    """Yield the output transaction, the device, the console reporter and an exit stack."""
    import rasterio

    from geoshift.benchmark.mapping.io.output_transaction import open_output_transaction
    from geoshift.benchmark.runtime import devices
    from geoshift.benchmark.runtime.console import ConsoleReporter
    from geoshift.benchmark.runtime.environment import retain_freed_memory

    devices.check_devices_available(parsed_devices := devices.parse_devices(device))
    if parsed_devices[0].type == "cpu":
        retain_freed_memory()
    if device is not None and parsed_devices[1:]:
        raise GeoshiftError(f"--device takes one GPU's number, or `cpu`, not '{device}'.")
    with (
        open_output_transaction(overwrite, input_paths) as outputs,
        rasterio.Env(**GDAL_OPTIONS),
        ExitStack() as stack,
    ):
        yield outputs, parsed_devices[0], ConsoleReporter(quiet), stack
