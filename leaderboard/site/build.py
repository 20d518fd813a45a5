"""Write the static site.

Data is written as scripts, because a page that is opened from disk cannot fetch files.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Any

from pydantic_core import to_json

from geoshift.leaderboard.export.formats import Format, render
from geoshift.leaderboard.publishing.release import Snapshot, build_snapshot, read_releases
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.leaderboard.ranking.table import Table
from geoshift.leaderboard.record import build_board_info
from geoshift.leaderboard.site.quotes import read_quoted_tables
from geoshift.tasks.config.loader import get_small_task_names, list_task_names, load_task
from geoshift.tasks.config.task import Board
from geoshift.tasks.core.errors import GeoshiftError

SITE_SOURCE_DIRECTORY = Path(__file__).parent
LATEST = "latest"
MARKER_FILE_NAME = ".geoshift-site"  # only a directory that holds it is overwritten
EXPORT_FORMATS: tuple[Format, ...] = ("csv", "markdown", "latex", "json")
PAGE_TITLES = {
    "index": "Leaderboard",
    "methods": "Methods",
    "quoted": "Quoted",
    "compare": "Compare",
}


def write_site(checkout: Checkout, output_directory: Path) -> Path:
    """Write the site to `output_directory`, and return the path of its front page."""
    if (
        output_directory.exists()
        and not (output_directory / MARKER_FILE_NAME).exists()
        and (output_directory.is_file() or any(output_directory.iterdir()))
    ):
        raise GeoshiftError(
            f"{output_directory} holds other files. Pass a new or empty directory as --out."
        )
    snapshots = {LATEST: build_snapshot(checkout), **read_releases(checkout)}
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / MARKER_FILE_NAME).touch()
    with TemporaryDirectory(prefix=".", dir=output_directory) as staging_directory:
        shutil.copytree(SITE_SOURCE_DIRECTORY / "assets", Path(staging_directory, "assets"))
        for name, text in _generate_files(snapshots):
            (file := Path(staging_directory, name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")
        # Other files in the output directory, such as a CNAME file, are preserved.
        for staged_path in Path(staging_directory).iterdir():
            if staged_path.is_dir() and (output_directory / staged_path.name).exists():
                shutil.rmtree(output_directory / staged_path.name)
            staged_path.replace(output_directory / staged_path.name)
    return output_directory / "index.html"


def _generate_files(snapshots: dict[str, Snapshot]) -> Iterator[tuple[str, str]]:
    """Yield the relative path and the text of each data script and HTML page."""
    tasks = [load_task(name) for name in list_task_names()]
    empty_tables = [
        Table(build_board_info(Board(task, track), "0" * 16), "test", [])
        for task in tasks
        for track in task.tracks
    ]
    task_details = {
        task.name: {
            "description": task.description,
            "credits": list(dict.fromkeys(domain.credit for domain in task.domains.values())),
        }
        for task in tasks
    }
    releases = [{"name": name, "date": snapshot.date} for name, snapshot in snapshots.items()]
    catalog = {
        "releases": releases,
        "tasks": task_details,
        "boards": list(map(_summarize_table, empty_tables)),
    }
    yield _build_data_script("catalog", catalog | {"quoted": read_quoted_tables()})

    board_names, method_names = {table.name for table in empty_tables}, set[str]()
    for release, snapshot in snapshots.items():
        tables = list(map(_summarize_table, snapshot.tables))
        yield _build_data_script(
            release, {"tables": tables, "overall": snapshot.overall, "methods": snapshot.methods}
        )
        for table in snapshot.tables:
            yield _build_data_script(
                f"{release}/{table.name}",
                {format: render([table], format) for format in EXPORT_FORMATS},
            )
            board_names.add(table.name)
            method_names |= {row.method for row in table.rows}
        method_names |= {card.name for card in snapshot.methods}

    page_template = Template((SITE_SOURCE_DIRECTORY / "page.html").read_text("utf-8"))
    for page, title in PAGE_TITLES.items():
        yield f"{page}.html", page_template.substitute(page=page, name="", title=title, root="")
    for page, names in ("board", board_names), ("method", method_names):
        # A name has only letters, digits, hyphens and one dot, so it needs no HTML escaping.
        for name in names:
            text = page_template.substitute(page=page, name=name, title=name, root="../")
            yield f"{page}s/{name}.html", text


def _summarize_table(table: Table) -> dict[str, Any]:
    """Return `table` without its per-class scores, which the site loads on demand."""
    rows = [{**vars(row), "per_class": None} for row in table.rows]
    board = {
        **dict(table.board),
        "small": table.board.task in get_small_task_names(),
        "resolution": table.resolution,
        "inconclusive": table.is_inconclusive,
    }
    return {"name": table.name, "board": board, "rows": rows}


def _build_data_script(name: str, content: Any) -> tuple[str, str]:
    """Return the relative path and the text of a script that passes `content` to the page.

    The content is a JSON string, because an object literal treats the key `__proto__` specially.
    """
    text = json.dumps(to_json(content).decode())
    return f"data/{name}.js", f'receiveData("{name}", JSON.parse({text}));\n'
