"""Readers, which convert a domain's files to arrays."""

from pathlib import Path

from geoshift.tasks.config.domain import (
    ClassFoldersDomain,
    ClassListDomain,
    CubeDomain,
    DatasetDomain,
    TableDomain,
    TorchgeoDomain,
)
from geoshift.tasks.config.task import Task
from geoshift.tasks.readers.base import Reader
from geoshift.tasks.readers.chips import ChipReader
from geoshift.tasks.readers.class_folders import index_class_directories, index_class_lists
from geoshift.tasks.readers.cube import CubeReader
from geoshift.tasks.readers.folders import index_paired_files
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.scenes import SceneReader
from geoshift.tasks.readers.table import TableReader
from geoshift.tasks.readers.torchgeo_sets import index_torchgeo_samples
from geoshift.tasks.readers.user_datasets import index_dataset_samples


def open_reader(task: Task, domain_name: str, data_root: Path | None) -> Reader:
    """Locate the files of a domain and return its reader. No file is decoded yet."""
    domain = task.domains[domain_name]
    legend = Legend(task, domain)
    if isinstance(domain, CubeDomain):
        return CubeReader(task, domain, legend, data_root)
    if isinstance(domain, TableDomain):
        return TableReader(task, domain, legend, data_root)
    directory = domain.find_directory(data_root)
    if isinstance(domain, ClassFoldersDomain):
        source = index_class_directories(task, domain, legend, directory)
    elif isinstance(domain, ClassListDomain):
        source = index_class_lists(task, domain, legend, directory)
    elif isinstance(domain, TorchgeoDomain):
        source = index_torchgeo_samples(task, domain, legend, directory)
    elif isinstance(domain, DatasetDomain):
        source = index_dataset_samples(task, domain, legend, directory)
    else:
        source = index_paired_files(task, domain, legend, directory)
    return (SceneReader if task.dense else ChipReader)(task, domain, legend, source)
