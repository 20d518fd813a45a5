"""Parse and validate `--devices`, and split the devices into worker groups."""

from collections.abc import Sequence

import torch

from geoshift.tasks.core.errors import GeoshiftError

MAX_WORKERS = 256
AUTO = "auto"

DeviceSpec = str | int | Sequence[str | int] | None


def parse_devices(devices: DeviceSpec) -> list[torch.device]:
    """Return one device per worker.

    None selects every GPU of the same model as the first, or the CPU if there is no GPU.
    """
    if devices is None:
        models = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
        devices = [index for index, model in enumerate(models) if model == models[0]] or "cpu"
    text = str(devices) if isinstance(devices, str | int) else ",".join(map(str, devices))
    names = [name.removeprefix("cuda:") for name in text.lower().replace(",", " ").split()]
    is_valid = all(name == "cpu" or (name.isdecimal() and int(name) < 128) for name in names)
    if not (is_valid and 0 < len(names) <= MAX_WORKERS):
        raise GeoshiftError(
            f"--devices takes GPU numbers or `cpu`, one for each of up to {MAX_WORKERS} workers, "
            f"as in 0,1 or cpu,cpu. It cannot be '{text}'."
        )
    if 0 < names.count("cpu") < len(names):
        raise GeoshiftError(
            f"--devices mixes CPUs and GPUs ('{text}'). All runs of a board must use the same "
            "floating-point arithmetic."
        )
    return [
        torch.device("cpu") if name == "cpu" else torch.device("cuda", int(name)) for name in names
    ]


def group_devices(devices: list[torch.device], group_size: int) -> list[list[torch.device]]:
    """Split `devices` into groups of `group_size`. The workers of a group train a run together."""
    if group_size < 1 or len(devices) % group_size:
        raise GeoshiftError(
            f"--devices-per-run must divide the number of --devices, which is {len(devices)}. "
            f"It cannot be {group_size}."
        )
    groups = [devices[start : start + group_size] for start in range(0, len(devices), group_size)]
    if any(group[0].type == "cuda" and len(set(group)) < group_size for group in groups):
        raise GeoshiftError(
            f"--devices assigns one run the same GPU twice with --devices-per-run {group_size}, "
            "which NCCL does not support."
        )
    return groups


def check_devices_available(devices: list[torch.device]) -> None:
    """Raise unless every GPU in `devices` is visible, and all are of the same model."""
    for device in devices:
        if device.type == "cuda" and device.index >= (gpu_count := torch.cuda.device_count()):
            raise GeoshiftError(
                f"There is no GPU {device.index}: {gpu_count} are visible, numbered from 0. "
                "Correct --devices, or use `cpu`."
            )
    models = {torch.cuda.get_device_name(device) for device in devices if device.type == "cuda"}
    if len(models) > 1:
        raise GeoshiftError(
            f"--devices mixes {' and '.join(sorted(models))}. An entry's runs must come from one "
            "model of GPU."
        )
