"""Record when each module is imported, so that a later edit to its file can be detected."""

import sys
from time import time

_START_TIME = time()
_import_times: dict[str, float] = {}


class _ImportTimeRecorder:
    """A meta path finder that only records the time. Python calls it on each import and reload."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        _import_times[name] = time()


def get_import_time(module_name: str) -> float:
    """Return when a module was imported, or when geoshift was if the module preceded it."""
    return _import_times.get(module_name, _START_TIME)


sys.meta_path.insert(0, _ImportTimeRecorder())
