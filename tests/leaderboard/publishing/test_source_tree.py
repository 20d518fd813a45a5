"""The checker, which executes no code, computes the hashes and defaults that a sweep records."""

import pytest
from published_results import CARDS, SOURCE_TREE

from geoshift.benchmark.planning.identity import identify_code
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.runtime.code_hash import hash_harness
from geoshift.leaderboard.publishing.option_defaults import read_defaults
from geoshift.leaderboard.publishing.validation import find_current_board
from geoshift.methods.registry import list_method_names, load_method
from geoshift.tasks.config.kind_specs import KINDS
from geoshift.tasks.config.loader import list_task_names
from geoshift.tasks.core.source_hash import (
    collect_modules,
    get_harness_modules,
    hash_modules,
    parse_module,
)


@pytest.mark.parametrize("name", list_method_names())
def test_parsing_agrees_with_importing(name):
    method, board = load_method(name), find_current_board("indian-pines", "frozen")
    run = Run(board, board.track, {}, method, method.Options(), board.task.directions[0], 0, "dev")
    assert SOURCE_TREE.hash_method(name, CARDS) == identify_code(run).method
    assert read_defaults(SOURCE_TREE, CARDS[name]) == method.Options().model_dump()
    assert CARDS[name].fidelity == method.card.fidelity
    assert set(CARDS[name].tuned_on) == method.card.tuned_on
    assert method.card.tuned_on <= set(list_task_names())


@pytest.mark.parametrize("kind", KINDS)
def test_the_harness_covers_training_and_no_method(kind):
    assert SOURCE_TREE.hash_harness(kind) == hash_harness(kind)
    modules = collect_modules(get_harness_modules(kind), SOURCE_TREE._find_module)
    files = {f"{name.removeprefix('geoshift.').replace('.', '/')}.py" for name in modules}
    assert not files & {card.file for card in CARDS.values()}
    assert {"tasks/networks/descriptors.py", "tasks/readers/splits.py", "methods/base.py"} <= files


def hash_source(source):
    return hash_modules([parse_module(source.encode(), "")])


def test_a_hash_is_the_same_on_every_python_version():
    source = "import a.b\ndef f[T](x: T, *, y=0) -> str:\n    return f'{x!r:>{y}}' if x else None\n"
    assert hash_source(source) == "ba0a86b00c08b4ca"


@pytest.mark.parametrize(
    ("first", "second"),
    [("x = 0", "x = 0.0"), ("x = None", "x = ''"), ("x = {**a, b: c}", "x = {b: c, **a}")],
)
def test_similar_code_has_different_hashes(first, second):
    assert hash_source(first) != hash_source(second)
