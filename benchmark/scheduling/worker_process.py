"""The entry point and main loop of a worker process."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from multiprocessing import parent_process
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import torch
import torch.distributed as dist
from threadpoolctl import threadpool_limits

from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.runtime.signals import interrupt_on_signals
from geoshift.benchmark.scheduling.worker import Worker, WorkerConfig
from geoshift.tasks import ranks

READY_MESSAGE = "ready"
GRACE_SECONDS = 60  # to finish the current step and save a checkpoint


class RankConfig(NamedTuple):
    """The position of a worker process in its group."""

    devices: list[torch.device]  # of the whole group, in rank order
    rank: int
    thread_count: int
    rendezvous_file: Path  # the `init_method` of the process group


def serve_jobs(pipe: Connection, config: WorkerConfig, rank_config: RankConfig) -> None:
    """Execute the jobs that arrive on `pipe` and send their replies, then exit the process.

    The process ignores Ctrl-C from its start. The sweep handles it, and forwards it as SIGTERM.
    """
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    for name in "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        os.environ[name] = str(rank_config.thread_count)  # for libraries that are loaded later
    threadpool_limits(rank_config.thread_count)
    torch.set_num_threads(rank_config.thread_count)
    if len(rank_config.devices) > 1:
        _init_process_group(rank_config)
    if rank_config.rank:  # rank 0 needs the other ranks to finish its current step
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    worker = Worker(config, rank_config.devices[rank_config.rank], BoardDataCache(config.data_root))
    stop_signals = [] if rank_config.rank else [signal.SIGTERM]
    with (
        suppress(KeyboardInterrupt, EOFError, ConnectionError),
        interrupt_on_signals(*stop_signals),
    ):
        pipe.send(READY_MESSAGE)
        while True:
            pipe.send(worker.execute_job(pipe.recv()))
    sys.stdout.flush()
    os._exit(0)  # torch's shutdown takes a second, and may hang with a broken process group


def _init_process_group(rank_config: RankConfig) -> None:
    device, world_size = rank_config.devices[rank_config.rank], len(rank_config.devices)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    for name in "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME":  # a group is on one machine
        os.environ.setdefault(name, "lo0" if sys.platform == "darwin" else "lo")
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        init_method=rank_config.rendezvous_file.as_uri(),
        rank=rank_config.rank,
        world_size=world_size,
        # Rank 0 may wait long for a shared stage, and the sweep detects a crashed worker itself.
        timeout=timedelta(days=7),
    )
    ranks.process_group.rank, ranks.process_group.world_size = rank_config.rank, world_size


def _exit_with_parent() -> None:
    parent = parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)
