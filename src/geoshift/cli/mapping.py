"""The commands that classify user-supplied imagery and measure its domain shift."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

import geoshift
from geoshift.cli.options import DataDirectory, Settings, parse_settings

commands = typer.Typer()


def _create_option(help_text: str, panel: str, *names: str) -> Any:
    return Option(*names, help=help_text, rich_help_panel=panel)


LABEL_PANEL, BAND_PANEL, LEARNING_PANEL = "Labels", "Bands and masks", "Learning"
Source = Annotated[
    Path | None,
    Option(help="A GeoTIFF, ENVI file, directory of bands, class directories, or a task's domain."),
]
Target = Annotated[Path | None, Option(help="A scene, a directory of images, or a task's domain.")]
Labels = Annotated[
    Path | None,
    Option(help="Source labels: a raster, GeoPackage, GeoJSON, Shapefile or CSV of points."),
]
TaskFile = Annotated[Path | None, Option(help="A task file, whose target needs no labels.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that exist.")]
Device = Annotated[str | None, Option(help="A GPU's number or `cpu`. Default: the first GPU.")]
ClassField = Annotated[
    str | None, _create_option("The field that contains the class.", LABEL_PANEL)
]
Layer = Annotated[str | None, _create_option("The layer of a GeoPackage.", LABEL_PANEL)]
Crs = Annotated[
    str | None, _create_option("Such as EPSG:32649, if the file declares none.", LABEL_PANEL)
]
Legend = Annotated[
    Path | None, _create_option("`lcz`, or a CSV of value, name and color.", LABEL_PANEL)
]
BandMap = Annotated[
    str | None, _create_option("Pairs of names or numbers, as in B2=1,B3=2,B4.", BAND_PANEL)
]
Mask = Annotated[
    Path | None, _create_option("A raster that is not 0 at cloud or bad pixels.", BAND_PANEL)
]
MaskValues = Annotated[
    list[int] | None,
    _create_option("Mask only pixels with this value. Repeatable.", BAND_PANEL, "--mask-value"),
]
MaskBits = Annotated[
    list[int] | None,
    _create_option("Mask only pixels with this bit set. Repeatable.", BAND_PANEL, "--mask-bit"),
]
Track = Annotated[str | None, _create_option("A track of the task file.", LEARNING_PANEL)]


def _collect_options(context: Context) -> dict[str, Any]:
    """Return the options that are set, as keyword arguments of the matching API function."""
    options = {key: value for key, value in context.params.items() if value not in (None, ())}
    if "settings" in options:
        options["settings"] = parse_settings(options["settings"])
    return options


@commands.command("adapt")
def adapt_model(
    context: Context,
    out: Annotated[Path, Option(help="A .tif for a scene, a .csv for images, or a directory.")],
    source: Source = None,
    labels: Labels = None,
    target: Target = None,
    task: TaskFile = None,
    overwrite: Overwrite = False,
    field: ClassField = None,
    layer: Layer = None,
    labels_crs: Crs = None,
    legend: Legend = None,
    band_map: BandMap = None,
    source_mask: Mask = None,
    target_mask: Mask = None,
    mask_values: MaskValues = None,
    mask_bits: MaskBits = None,
    method: Annotated[str, _create_option("See `geoshift methods`.", LEARNING_PANEL)] = "auto",
    ask: Annotated[
        int, _create_option("Write this many query points to label.", LEARNING_PANEL)
    ] = 0,
    target_labels: Annotated[
        list[Path] | None,
        _create_option("Labeled query points, or other target labels. Repeatable.", LEARNING_PANEL),
    ] = None,
    track: Track = None,
    settings: Settings = None,
    seed: int = 0,
    data: DataDirectory = None,
    device: Device = None,
) -> None:
    """Map a target from a labeled source, and save the model and a report."""
    typer.echo("\n".join(map(str, geoshift.adapt(**_collect_options(context)).files)))


@commands.command("predict")
def predict_map(
    context: Context,
    model: Annotated[Path, Argument(help="The .model.safetensors file that `adapt` saved.")],
    image: Annotated[Path, Argument(help="A scene, or images like the model's target.")],
    out: Annotated[Path, Option(help="As for `adapt`.")],
    align: Annotated[
        bool, Option("--align", help="Match each band's location and scale to the model's target.")
    ] = False,
    trust_code: Annotated[
        bool, Option("--trust-code", help="Import the backbone or decoder that the model names.")
    ] = False,
    band_map: BandMap = None,
    mask: Mask = None,
    mask_values: MaskValues = None,
    mask_bits: MaskBits = None,
    overwrite: Overwrite = False,
    device: Device = None,
) -> None:
    """Apply a saved model to new imagery."""
    typer.echo("\n".join(map(str, geoshift.predict(**_collect_options(context)).files)))


@commands.command("diagnose")
def diagnose_shift(
    context: Context,
    out: Annotated[Path, Option(help="The directory for report.html and shift.json.")],
    source: Source = None,
    labels: Labels = None,
    target: Target = None,
    task: TaskFile = None,
    overwrite: Overwrite = False,
    field: ClassField = None,
    layer: Layer = None,
    labels_crs: Crs = None,
    legend: Legend = None,
    band_map: BandMap = None,
    source_mask: Mask = None,
    target_mask: Mask = None,
    mask_values: MaskValues = None,
    mask_bits: MaskBits = None,
    track: Track = None,
    settings: Settings = None,
    data: DataDirectory = None,
    device: Device = None,
) -> None:
    """Measure the shift between a source and a target, and recommend methods."""
    typer.echo(str(geoshift.diagnose(**_collect_options(context))))
    typer.echo(f"The report is {out / 'report.html'}.", err=True)
