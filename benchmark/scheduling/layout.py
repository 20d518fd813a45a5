"""Choose the workers of a sweep, and hash the machine that they compute on."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.runtime import devices
from geoshift.benchmark.runtime.devices import AUTO, DeviceSpec
from geoshift.benchmark.runtime.environment import describe_machine
from geoshift.benchmark.scheduling.cores import get_cpu_layouts
from geoshift.tasks.core.hashing import compute_digest


class WorkerLayout(NamedTuple):
    """The assignment of devices and threads to workers."""

    groups: list[list[torch.device]]  # the workers of one group train each run together
    thread_count: int  # per worker
    on_cluster: bool = False

    def hash_machine(self) -> str:
        """Hash the hardware, precision and libraries, as far as this process can know them."""
        device, group_size = self.groups[0][0], len(self.groups[0])
        is_unavailable = device.type == "cuda" and device.index >= torch.cuda.device_count()
        if self.on_cluster or is_unavailable:
            environment = describe_machine(torch.device("cpu"), 1, group_size)
            return compute_digest(
                environment.libraries, environment.precision, device.type, group_size
            )
        environment = describe_machine(device, self.thread_count, group_size)
        return compute_digest(environment.comparison_key)


def list_layouts(
    runs: Sequence[Run], requested: DeviceSpec, group_size: int, on_cluster: bool
) -> list[WorkerLayout]:
    """Return the layouts that satisfy `requested`, the fastest first. Only `auto` has several."""
    if requested in (None, AUTO) and on_cluster:
        requested = range(group_size)
    device_list = devices.parse_devices(None if requested == AUTO else requested)
    if requested == AUTO and device_list[0].type == "cpu" and group_size == 1:
        return [
            WorkerLayout([device_list] * count, threads) for count, threads in get_cpu_layouts(runs)
        ]
    thread_count = max(torch.get_num_threads() // len(device_list), 1)
    return [WorkerLayout(devices.group_devices(device_list, group_size), thread_count, on_cluster)]
