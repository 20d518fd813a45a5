"""Categories of methods.

They are defined outside `geoshift.methods` so that the leaderboard can use them without torch.
"""

from enum import StrEnum


class Family(StrEnum):
    """The adaptation approach, or the setting, that a method is listed under."""

    BASELINE = "baseline"
    GENERATIVE = "generative"
    ADVERSARIAL = "adversarial"
    SELF_TRAINING = "self-training"
    HYBRID = "hybrid"
    CLASSICAL = "classical"
    TEST_TIME = "test-time"
    ACTIVE = "active"
    OPEN_SET = "open-set"  # includes partial and universal adaptation
    MULTI_DOMAIN = "multi-domain"  # includes domain generalization


class Fidelity(StrEnum):
    """The evidence that an implementation matches its paper."""

    CHECKED = "checked"  # a test shows it agrees with a published number or another implementation
    FROM_PAPER = "from-paper"
    FROM_SUMMARY = "from-summary"  # implemented from a survey or an abstract
    NO_PAPER = "no-paper"  # a baseline, or a method that its card's authors devised

    def resolve(self, paper: str) -> "Fidelity":
        """Return `NO_PAPER` instead of the default `FROM_PAPER` if `paper` is empty or "none"."""
        has_paper = paper.strip().lower() not in ("", "none")
        return Fidelity.NO_PAPER if self is Fidelity.FROM_PAPER and not has_paper else self
