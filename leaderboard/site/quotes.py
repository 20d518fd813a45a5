"""Scores quoted from papers. They are shown as printed, and never ranked."""

from pathlib import Path

from pydantic import computed_field

from geoshift.tasks.config.loader import read_yaml
from geoshift.tasks.core.errors import validate_model
from geoshift.tasks.core.schema import Name, Schema


class QuotedColumn(Schema):
    direction: str = ""
    measure: str = ""


class QuotedRow(Schema):
    method: str
    note: str = ""
    values: list[str | None]


class QuotedTable(Schema):
    """A table of scores from a paper, as stored in `leaderboard/quoted`."""

    title: str
    source: str
    caution: str
    tasks: list[Name]  # the most similar geoshift tasks, which use a different protocol
    columns: list[QuotedColumn]
    rows: list[QuotedRow]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def one_way(self) -> list[bool]:
        """For each row, whether it reports some direction without its reverse."""
        flags = []
        for row in self.rows:
            cells = zip(self.columns, row.values, strict=True)
            pairs = {tuple(column.direction.split("->")) for column, value in cells if value}
            flags.append(any(pair[::-1] not in pairs for pair in pairs))
        return flags


def read_quoted_tables() -> list[QuotedTable]:
    files = sorted((Path(__file__).parents[1] / "quoted").glob("*.yaml"))
    return [validate_model(QuotedTable, read_yaml(file), str(file)) for file in files]
