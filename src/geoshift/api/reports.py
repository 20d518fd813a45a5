"""The public functions that write HTML reports of sweeps and studies."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from geoshift.api.sweeps import resolve_data_root
from geoshift.tasks.core.errors import make_unknown_name_error

if TYPE_CHECKING:
    from geoshift.benchmark.visualization.page import Page

Study = Literal["coffee", "office-caltech", "soda2"]


def analyze(
    runs: str | Path = "runs",
    out: str | Path | None = None,
    task: str | Path | None = None,
    methods: Sequence[str] = (),
    data: str | Path | None = None,
    pdf: str | Path | None = None,
) -> Path:
    """Write the HTML report of the sweep in the directory `runs`, and return its path.

    Args:
        out: The report file. The default is report.html in `runs`.
        task: The name or the file of a task to restrict the report to.
        methods: The methods to plot in detail. The default is the best two.
        data: The data directory, from which the images beside the predictions are read.
        pdf: A directory that receives each figure as a PDF.
    """
    from geoshift.benchmark.analysis.report import build_sweep_report
    from geoshift.benchmark.visualization.page import check_report_path

    check_report_path(file := Path(out or Path(runs) / "report.html"))
    page = build_sweep_report(
        Path(runs), str(task) if task else None, methods, resolve_data_root(data)
    )
    page.write(file)
    if pdf:
        page.write_pdf_figures(Path(pdf))
    return file


def study(
    name: Study,
    out: str | Path | None = None,
    data: str | Path | None = None,
    quiet: bool = False,
    runs: str | Path = "runs",
) -> "Page":
    """Reproduce a paper's experiment under the paper's protocol.

    Args:
        out: The file for the HTML report. If None, no report is written.
        runs: The directory in which a study that trains networks saves them, and from which it
            resumes after an interruption.
    """
    from geoshift.benchmark.visualization.page import Page, check_report_path

    def log_progress(line: str) -> None:
        if not quiet:
            print(line, end="\r" if sys.stderr.isatty() else "\n", file=sys.stderr)

    if name not in get_args(Study):
        raise make_unknown_name_error("study", name, get_args(Study))
    if out:
        check_report_path(Path(out))
    module = import_module(f"geoshift.benchmark.studies.{name.replace('-', '_')}")
    page = Page(
        f"The {name} study, unranked",
        module.run_study(resolve_data_root(data), log_progress, Path(runs)),
    )
    if out:
        page.write(Path(out))
    return page
