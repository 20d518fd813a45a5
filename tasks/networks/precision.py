"""Mixed precision: networks use bfloat16 where the hardware supports it, and losses use float32."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch

from geoshift.tasks.core.errors import GeoshiftError

_network_dtype: ContextVar[torch.dtype | None] = ContextVar("network_dtype", default=None)


def uses_bf16(device: torch.device) -> bool:
    """Return whether to use bfloat16. `GEOSHIFT_PRECISION` overrides the hardware check."""
    requested = os.environ.get("GEOSHIFT_PRECISION")
    if requested and requested not in ("bf16", "fp32"):
        raise GeoshiftError(f"GEOSHIFT_PRECISION must be bf16, fp32 or empty, not '{requested}'.")
    return requested == "bf16" if requested else _has_bf16(device)


@cache
def _has_bf16(device: torch.device) -> bool:
    """Check for native support only, because emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def get_precision(device: torch.device) -> str:
    """Return "bf16" or "fp32"."""
    return "bf16" if uses_bf16(device) else "fp32"


def autocast(device: torch.device) -> torch.autocast:
    """Return the autocast context of a network's layers: by default bfloat16 if `uses_bf16`."""
    dtype = _network_dtype.get() or (torch.bfloat16 if uses_bf16(device) else torch.float32)
    is_enabled = dtype != torch.float32
    # A weight that was cached under `no_grad` would get no gradient in a later forward pass.
    return torch.autocast(
        device.type, dtype if is_enabled else None, enabled=is_enabled, cache_enabled=False
    )


@contextmanager
def use_network_dtype(device: torch.device, dtype: torch.dtype) -> Iterator[None]:
    """Run networks in `dtype` inside the block, and all else in float32 despite any autocast."""
    token = _network_dtype.set(dtype)
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        _network_dtype.reset(token)
