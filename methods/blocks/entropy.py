"""Uncertainty of predictions."""

from torch import Tensor


def entropy(logits: Tensor) -> Tensor:
    """Return the entropy of the softmax over the last axis of `logits`, in nats."""
    return -(logits.softmax(-1) * logits.log_softmax(-1)).sum(-1)
