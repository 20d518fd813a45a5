"""A report's content, as one HTML file or as text."""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment

from geoshift.benchmark.runtime.atomic_io import open_atomic, write_text_atomic
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.text import format_plain_table

GENERATOR_TAG = '<meta name="generator" content="geoshift">'
PDF_CREATOR = "geoshift"


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class BulletList(NamedTuple):
    lines: list[str]


class Picture(NamedTuple):
    description: str
    png: bytes
    render_pdf: Callable[[], bytes] | None = None

    @property
    def data_url(self) -> str:
        return f"data:image/png;base64,{b64encode(self.png).decode()}"


class Section(NamedTuple):
    """A titled part of a page. `level` is the level of its HTML heading."""

    title: str
    text: str
    parts: Sequence[Table | BulletList | Picture] = ()
    level: int = 2


@dataclass(frozen=True)
class Page:
    title: str
    sections: list[Section]

    def __str__(self) -> str:
        """Return the tables alone, as plain text."""
        return "\n".join(
            f"{section.title}\n{format_plain_table([part.header, *part.rows], [0])}"
            for section in self.sections
            for part in section.parts
            if isinstance(part, Table)
        )

    def write(self, file: Path) -> None:
        template = files(__package__).joinpath("page.html").read_text("utf-8")
        file.parent.mkdir(parents=True, exist_ok=True)
        write_text_atomic(
            file, Environment(autoescape=True).from_string(template).render(page=self)
        )

    def write_pdf_figures(self, directory: Path) -> list[Path]:
        """Write each figure as a PDF that is named after its headings, and return the files."""
        renderers, heading = dict[Path, Callable[[], bytes]](), ""
        for section in self.sections:
            heading = section.title.partition(":")[0] if section.level == 2 else heading
            name = "-".join(re.findall(r"\w+", f"{heading} {section.title}".lower()))[:150]
            for part in section.parts:
                if isinstance(part, Picture) and part.render_pdf:
                    paths = (directory / f"{name}{f'-{n}' if n > 1 else ''}.pdf" for n in count(1))
                    renderers[next(file for file in paths if file not in renderers)] = (
                        part.render_pdf
                    )
        if directory.is_file():
            raise GeoshiftError(f"{directory} is a file. Give --pdf a directory.")
        for file in renderers:
            if file.exists() and f"/Creator ({PDF_CREATOR})".encode() not in file.read_bytes():
                raise GeoshiftError(f"{file} exists, and is not a figure. Give another --pdf.")
        directory.mkdir(parents=True, exist_ok=True)
        for file, render_pdf in renderers.items():
            with open_atomic(file) as stream:
                stream.write(render_pdf())
        return list(renderers)


def check_report_path(file: Path) -> None:
    """Raise if `file` exists and is not an earlier report, which may be overwritten."""
    if file.is_dir():
        raise GeoshiftError(f"{file} is a directory. Give --out the name of an HTML file.")
    if file.exists():
        with file.open("rb") as stream:
            if GENERATOR_TAG.encode() not in stream.read(1000):
                raise GeoshiftError(f"{file} exists, and is not a report. Give another --out.")
