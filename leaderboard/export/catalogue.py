"""Render the method cards as one Markdown page."""

from collections.abc import Mapping, Sequence
from typing import Any

from geoshift.tasks.config.families import Family
from geoshift.tasks.config.kind_specs import KINDS
from geoshift.tasks.core.text import format_markdown_table

INTRODUCTION = """\
# Methods

`geoshift methods --markdown` writes this page from the methods' cards. `--json` adds their options,
settings and departures from their papers, which the site shows too, and `--task TASK` says on which
tracks each runs, or why not. [Families](families.md) describes what they share.

Fidelity is `from-paper` (the paper, or its authors' code), `from-summary` (a survey or an
abstract), `checked` (a test agrees with a published number or another implementation) or
`no-paper` (a baseline, or a method that was devised for geoshift).
"""


def render_method_catalog(cards: Sequence[Mapping[str, Any]]) -> str:
    """Return a Markdown page with one table of `cards` for each method family."""
    parts, header = [INTRODUCTION], ["method", "does", "kinds", "source", "fidelity"]
    for family in Family:
        if rows := [_format_card_row(card) for card in cards if card["family"] == family]:
            parts += [
                f"## {family.capitalize()}\n",
                format_markdown_table([header, *rows], range(5)),
            ]
    return "\n".join(parts)


def _format_card_row(card: Mapping[str, Any]) -> list[str]:
    kinds = "all" if len(card["kinds"]) == len(KINDS) else ", ".join(card["kinds"])
    source = "" if card["paper"] == "none" else card["paper"]
    return [card["name"], card["summary"], kinds, source, card["fidelity"]]
