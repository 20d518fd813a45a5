"""Add retractions and releases to the published results."""

from datetime import date
from pathlib import Path

from geoshift.leaderboard.publishing.check import check_published_results
from geoshift.leaderboard.publishing.release import VERSION_PATTERN, build_snapshot, read_releases
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.leaderboard.publishing.submission import Retraction
from geoshift.tasks.core.errors import GeoshiftError, validate_model


def retract_entry(checkout: Checkout, name: str | Path, reason: str) -> Path:
    """Write a retraction of the entry `name`, and return the new file."""
    files = checkout.find_entry(name)
    if files.retractions:
        raise GeoshiftError(f"{files.id} is already retracted.")
    retraction = validate_model(
        Retraction, {"date": date.today(), "reason": reason}, "The retraction"
    )
    return checkout.add_file(files.file.with_suffix(".retraction"), retraction)


def create_release(checkout: Checkout, version: str) -> Path:
    """Freeze the current tables as the release `version`, and return the new file."""
    if not VERSION_PATTERN.fullmatch(version):
        raise GeoshiftError(f"A version is like 1.0 or 1.0.2, not '{version}'.")
    if problems := check_published_results(checkout).problems:
        raise GeoshiftError(f"`geoshift leaderboard check` must pass first. {problems[0]}")
    if version in read_releases(checkout):
        raise GeoshiftError(f"Release {version} exists, and cannot change. Pass a new version.")
    return checkout.add_file(checkout.releases / version, build_snapshot(checkout))
