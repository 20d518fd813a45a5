"""Read method cards from source files. A pull request's code is parsed, never executed."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from geoshift.leaderboard.json_io import read_normalized_bytes
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.leaderboard.record import MethodInfo
from geoshift.tasks.config.chain_file import ChainFile
from geoshift.tasks.config.families import Fidelity
from geoshift.tasks.config.loader import read_yaml
from geoshift.tasks.config.needs import Need, list_supporting_kinds
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error, validate_model
from geoshift.tasks.core.schema import Name
from geoshift.tasks.core.source_hash import find_card_call

_METHOD_PATH_PATTERN = re.compile(
    r"methods/(?!blocks/|training/)[a-z]\w*/[a-z][a-z0-9]*(_[a-z0-9]+)*\.py"
)
_CHAIN_PATH_PATTERN = re.compile(r"methods/hybrid/[a-z][^/]*\.yaml")
_CARD_ERRORS = (SyntaxError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class CardText:
    """The values of a method's card as plain data, with its summary and source path."""

    name: Name
    summary: str
    paper: str
    family: str
    fidelity: str
    revision: int
    departures: str
    needs: list[str]
    kinds: list[str]
    file: str
    tuned_on: list[str] = field(default_factory=list)


def read_cards(checkout: Checkout) -> dict[str, CardText]:
    """Return the card of each method and chain in `checkout`, by name."""
    cards, chain_files = {}, []
    for file in checkout.list_files(checkout.root / "methods"):
        relative_path = file.relative_to(checkout.root).as_posix()
        if _CHAIN_PATH_PATTERN.fullmatch(relative_path):
            chain_files.append(file)
        elif _METHOD_PATH_PATTERN.fullmatch(relative_path) and (
            card := _read_method_card(file, relative_path)
        ):
            cards[card.name] = card
    return {
        card.name: card for card in (_read_chain_card(file, cards) for file in chain_files)
    } | cards


def apply_card_labels(method: MethodInfo, task: str, cards: Mapping[str, CardText]) -> MethodInfo:
    """Return `method` with the fidelity and the tuning mark that its current card states."""
    if (card := cards.get(method.name)) is None:
        return method
    # A later revision may follow its paper more closely than the one that ran.
    fidelity = card.fidelity if card.revision == method.revision else method.fidelity
    if fidelity == Fidelity.FROM_PAPER:
        fidelity = Fidelity.FROM_PAPER.resolve(card.paper).value
    tuned = method.tuned or task in card.tuned_on
    return method.model_copy(update={"fidelity": fidelity, "tuned": tuned})


def _read_chain_card(file: Path, cards: dict[str, CardText]) -> CardText:
    chain = validate_model(ChainFile, read_yaml(file), str(file))
    if chain.name != file.stem.replace("_", "-"):
        raise GeoshiftError(f"{file} must be called {chain.name.replace('-', '_')}.yaml.")
    if unknown_names := [stage.method for stage in chain.stages if stage.method not in cards]:
        raise GeoshiftError(f"{file}: {make_unknown_name_error('method', unknown_names[0], cards)}")
    members = [cards[stage.method] for stage in chain.stages]
    needs = {Need(need) for member in members for need in member.needs}
    return CardText(
        name=chain.name,
        summary=chain.summary,
        paper="none",
        family="hybrid",
        fidelity=chain.combine_fidelities([member.fidelity for member in members]),
        revision=chain.compute_revision(member.revision for member in members),
        departures=chain.stage_description,
        needs=sorted(need.value for need in needs),
        kinds=list_supporting_kinds(needs),
        file=f"methods/hybrid/{file.name}",
        tuned_on=sorted({task for member in members for task in member.tuned_on}),
    )


def _read_method_card(file: Path, relative_path: str) -> CardText | None:
    """Return the card in `file` whose name matches the file name, or None if there is none."""
    name = file.stem.replace("_", "-")
    try:
        for node in ast.parse(read_normalized_bytes(file)).body:
            if (
                isinstance(node, ast.ClassDef)
                and (arguments := _parse_card_arguments(node)).get("name") == name
            ):
                needs = {Need[need] for need in arguments.get("needs", ())}
                return CardText(
                    name=name,
                    summary=(ast.get_docstring(node) or "").split("\n")[0],
                    paper=str(arguments["paper"]),
                    family=arguments["family"].lower().replace("_", "-"),
                    fidelity=Fidelity[arguments.get("fidelity", "FROM_PAPER")]
                    .resolve(arguments["paper"])
                    .value,
                    revision=int(arguments.get("revision", 1)),
                    departures=str(arguments.get("departures", "")),
                    needs=sorted(need.value for need in needs),
                    kinds=list_supporting_kinds(needs),
                    file=relative_path,
                    tuned_on=sorted(map(str, arguments.get("tuned_on", ()))),
                )
    except _CARD_ERRORS as error:
        raise GeoshiftError(
            f"The card in {file} cannot be read ({type(error).__name__}: {error}). Write it as "
            "`card = Card(...)`, with plain values and no computed ones."
        ) from None
    return None


def _parse_card_arguments(method_class: ast.ClassDef) -> dict[str | None, Any]:
    call = find_card_call(method_class)
    return (
        {keyword.arg: _evaluate_literal(keyword.value) for keyword in call.keywords} if call else {}
    )


def _evaluate_literal(node: ast.expr) -> Any:
    """Evaluate a literal. An enum member evaluates to its name, and a set to a list."""
    match node:
        case ast.Attribute(attr=member):
            return member
        case ast.Set(elts=members):
            return [_evaluate_literal(member) for member in members]
    return ast.literal_eval(node)
