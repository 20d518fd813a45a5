"""Create temporary checkouts with synthetic results on real boards."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
from synthetic_records import ENVIRONMENT, make_record

from geoshift.leaderboard.publishing.card_parser import read_cards
from geoshift.leaderboard.publishing.option_defaults import read_defaults
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.leaderboard.publishing.source_tree import SOURCE_DIRECTORIES, SourceTree
from geoshift.leaderboard.publishing.submission import compute_checksum
from geoshift.leaderboard.publishing.submit import submit_entries
from geoshift.leaderboard.publishing.validation import find_current_board
from geoshift.leaderboard.record import build_board_info
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.scoring import ConfusionStatistics

ROOT = Path(__file__).parents[2]
CARDS = read_cards(Checkout(ROOT))
SOURCE_TREE = SourceTree(Checkout(ROOT))


def run_git(root, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=0"
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def commit_all(root):
    if not (root / ".git").exists():
        run_git(root, "init", "--initial-branch=main")
    run_git(root, "add", "--all")
    run_git(root, "commit", "--allow-empty", "--message=test")


def copy_source(root):
    """Copy to `root` all files that the code hashes cover, without any results."""
    ignore_patterns = shutil.ignore_patterns("__pycache__", "results", "releases", "hindsight.json")
    for name in SOURCE_DIRECTORIES:
        shutil.copytree(ROOT / name, root / name, ignore=ignore_patterns)


def create_empty_checkout(root):
    copy_source(root)
    (root / "pyproject.toml").touch()
    commit_all(root)
    return root


@cache
def get_code_fields(name):
    """Return the `MethodInfo` fields that a real run of the method `name` would record."""
    defaults = read_defaults(SOURCE_TREE, CARDS[name])
    return {"code": SOURCE_TREE.hash_method(name, CARDS), "options": defaults, "defaults": defaults}


def make_board_records(
    name,
    *correct_counts,
    task="mstar-small",
    track="frozen",
    sample_count=100,
    method=None,
    environment=None,
    fingerprints=("1" * 16, "1" * 16),
    **fields,
):
    """Return a record of the method `name` for each direction and seed of a real board.

    Args:
        correct_counts: The number of leading samples that are predicted correctly, for each
            direction in turn. The values repeat if there are more directions.
        method: Overrides of the `MethodInfo` fields.
        environment: Overrides of the `Environment` fields.
        fields: Overrides of the `Record` fields.
    """
    board, card = build_board_info(find_current_board(task, track), *fingerprints), CARDS[name]
    method_fields = {"family": card.family, "fidelity": card.fidelity, **get_code_fields(name)}
    method_fields |= method or {}
    environment = (
        ENVIRONMENT | {"harness": SOURCE_TREE.hash_harness(board.kind)} | (environment or {})
    )
    indices, class_count, records = np.arange(sample_count), len(board.classes), []
    for direction_index, direction in enumerate(board.directions):
        predictions = (
            indices + (indices >= correct_counts[direction_index % len(correct_counts)])
        ) % class_count
        statistics = ConfusionStatistics.from_predictions(
            indices % class_count, predictions, indices, class_count
        )
        record_fields = {
            "statistics": statistics,
            "score": statistics.score(board.metric),
            **fields,
        }
        record_fields |= {
            "environment": environment,
            "identity": compute_digest(method_fields, environment),
        }
        records += [
            make_record(
                name, 0, direction, seed, method_fields, board.model_dump(), **record_fields
            )
            for seed in board.seeds
        ]
    return records


def publish_records(root, records, author="", notes=""):
    """Submit `records`, assert that no entry is refused, and return the written files."""
    written, _, refused = submit_entries(Checkout(root), records, author, notes)
    assert refused == [], refused
    return written


def forge_file(file, edit):
    """Apply `edit` to the content of `file`, and rename it to match its new checksum."""
    content = json.loads(file.read_text())
    edit(content)
    file.unlink()
    text = json.dumps(content).encode()
    (forged_file := file.with_name(f"{file.stem[:-10]}{compute_checksum(text)}.json")).write_bytes(
        text
    )
    return forged_file
