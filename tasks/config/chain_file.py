"""The schema of a method chain file.

It is defined outside `geoshift.methods` so that the leaderboard can read it without torch.
"""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.core.schema import Name, Schema


class ChainStage(Schema):
    """One stage of a chain: a method and its options."""

    method: Name
    share: float | None = Field(default=None, ge=0, le=1)  # fraction of the training budget
    options: dict[str, int | float | str] = Field(default={})


class ChainFile(Schema):
    """A method defined as a sequence of existing methods."""

    format: Literal[1] = 1
    name: Name
    description: str = Field(default="", max_length=200)
    revision: int = Field(default=1, ge=1)
    stages: list[ChainStage] = Field(min_length=2, max_length=16)

    @property
    def stage_description(self) -> str:
        """A sentence that lists the stages with their options."""

        def format_stage(stage: ChainStage) -> str:
            values = {"share": stage.share, **stage.options}
            details = ", ".join(
                f"{key}={value}" for key, value in values.items() if value is not None
            )
            return f"{stage.method} ({details})" if details else stage.method

        return f"A chain of {', then '.join(map(format_stage, self.stages))}."

    @property
    def summary(self) -> str:
        """The description on one line, or `stage_description` if there is none."""
        return " ".join(self.description.split()) or self.stage_description

    def compute_revision(self, member_revisions: Iterable[int]) -> int:
        """Return a revision that increases with the file's revision and with any member's."""
        return self.revision + sum(revision - 1 for revision in member_revisions)

    def compute_hash(self, members_hash: str) -> str:
        """Return the code hash of the chain, given the code hash of its member methods."""
        return compute_digest(self.model_dump(mode="json", exclude={"description"}), members_hash)

    @staticmethod
    def combine_fidelities(member_fidelities: Iterable[str]) -> str:
        """Return the fidelity of a chain whose members have `member_fidelities`."""
        return "from-summary" if "from-summary" in member_fidelities else "no-paper"
