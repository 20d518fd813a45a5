"""Golden outputs, which may change only with the revision of a method or a kind.

GEOSHIFT_ADD_GOLDEN=1 records missing outputs, and never overwrites existing ones.
"""

import json
import os
from getpass import getuser
from pathlib import Path
from tempfile import gettempdir

import numpy as np
import pytest
from filelock import FileLock

from geoshift.methods.registry import load_method
from geoshift.tasks.config.kind_specs import KINDS

GOLDEN_FILE = Path(__file__).parents[1] / "methods" / "golden.json"


@FileLock(Path(gettempdir(), f"geoshift-golden-{getuser()}.lock"))  # tests run in parallel
def assert_matches(name, kind, case_name, values, tolerance=2e-4):
    """Compare `values` with the golden output of the method `name`, within absolute `tolerance`."""
    golden, actual = json.loads(GOLDEN_FILE.read_text()), np.round(np.float64(values), 5).tolist()
    key = f"{name} {load_method(name).card.revision}, kind {KINDS[kind].revision}, {case_name}"
    if os.environ.get("GEOSHIFT_ADD_GOLDEN") and key not in golden:
        golden[key] = actual
        lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(golden.items()))
        GOLDEN_FILE.write_text(f"{{\n{lines}\n}}\n")
    assert key in golden, (
        f"no golden output for '{key}': run GEOSHIFT_ADD_GOLDEN=1 make test-method METHOD={name}"
    )
    assert actual == pytest.approx(golden[key], abs=tolerance), (
        f"{key} changed to {actual}: raise a revision"
    )
