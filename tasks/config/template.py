"""Generate a commented task file from a template."""

from pathlib import Path
from string import Template
from textwrap import indent

from pydantic import RootModel

from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error, validate_model
from geoshift.tasks.core.schema import Name

_TILED_TRACK = """\
decoder: unet  # or deeplabv3plus, segformer
stride: 16
width: 16
size: 64  # scenes of any size are split into tiles of this size"""
_PAIRING_COMMENT = (
    "# Files are paired by what {id} captures. Their suffix and letter case do not matter.\n"
)

# For each kind: the classes, the keys of a domain, and the keys of a track.
TEMPLATE_SECTIONS = {
    "classification": (
        "classes: [crop, forest, water]",
        """\
reader: class-folders  # one directory of images for each class
# classes: {crop: Farmland, forest: [Pine, Oak], water: River}  # for other directory names""",
        "size: 64  # images are resized to this size",
    ),
    "segmentation": (
        "classes: [background, building]\n# resolution: 0.5  # resample to meters per pixel",
        f"""\
reader: masks
{_PAIRING_COMMENT}images: images/{{id}}
labels: masks/{{id}}
classes: {{background: 0, building: 1}}  # mask values, or colors such as "#0000ff"
ignore: [255]  # neither trained on nor scored; any other value is an error""",
        _TILED_TRACK,
    ),
    "change": (
        "classes: [unchanged, changed]",
        f"""\
reader: change
{_PAIRING_COMMENT}before: A/{{id}}
after: B/{{id}}
labels: label/{{id}}
classes: {{unchanged: 0, changed: [1, 255]}}
# ignore: [128]  # unlabeled pixels""",
        _TILED_TRACK,
    ),
    "detection": (
        "classes: [ship]",
        f"""\
reader: boxes
format: yolo  # or voc, dota, nwpu; or coco, with `labels: annotations.json`
{_PAIRING_COMMENT}images: images/{{id}}
labels: labels/{{id}}
# classes: {{ship: [0, 3]}}  # the files' ids or names
# others: ignore  # objects of other classes are background; by default, an error
# bad_boxes: clip  # boxes outside their image; by default, an error
# missing_labels: empty  # an image with no label file has no object; by default, an error""",
        """\
decoder: faster-rcnn
stride: 16
width: 32
size: 128  # scenes of any size are split into tiles of this size
tiles: {window: 256}  # in evaluation; windows should overlap by more than an object's size
detector: {anchors: [[16, 24], [40, 64]], proposals: 32, samples: 32}  # at strides 8 and 16""",
    ),
    "dehazing": (
        "# It has no classes.",
        f"reader: pairs\n{_PAIRING_COMMENT}images: hazy/{{id}}\nlabels: clear/{{id}}",
        _TILED_TRACK,
    ),
}


def write_task_template(name: str, kind: str, directory: Path) -> Path:
    """Write `<name>.yaml` in `directory` and return its path. The file must not exist."""
    validate_model(RootModel[Name], name, f"The name '{name}' must be lower case with hyphens")
    if kind not in TEMPLATE_SECTIONS:
        raise make_unknown_name_error("kind", kind, TEMPLATE_SECTIONS)
    classes, domain, track = TEMPLATE_SECTIONS[kind]
    text = Template((Path(__file__).parents[1] / "templates" / "task.yaml").read_text()).substitute(
        name=name,
        kind=kind,
        classes=classes,
        domain=indent(domain, "    "),
        track=indent(track, "    "),
    )
    file = directory / f"{name}.yaml"
    try:
        with file.open("x") as stream:
            stream.write(text)
    except FileExistsError:
        raise GeoshiftError(f"{file} exists. Choose another name, or remove it.") from None
    return file
