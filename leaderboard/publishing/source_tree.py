"""The source code of a checkout or of one of its commits. It is parsed, and never executed."""

import ast
from functools import cached_property
from pathlib import PurePosixPath

import yaml

from geoshift.leaderboard.json_io import MAX_BYTES, read_normalized_bytes
from geoshift.leaderboard.publishing.card_parser import CardText
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.tasks.config.chain_file import ChainFile
from geoshift.tasks.core.errors import GeoshiftError, validate_model
from geoshift.tasks.core.source_hash import (
    METHOD_PACKAGES,
    ParsedModule,
    collect_modules,
    find_card_call,
    get_harness_modules,
    hash_modules,
    parse_module,
)

SOURCE_DIRECTORIES = ("benchmark", "leaderboard", "methods", "tasks")
CHAIN_MODULE, CHAIN_CLASS = "geoshift.methods.chains", "Chain"
PARSE_ERRORS = (SyntaxError, ValueError, ImportError, RecursionError, MemoryError)

_blob_contents: dict[str, bytes] = {}  # by object name, which is a hash of the content


class SourceTree:
    """A reader of source files that computes the code hashes that a run of them would record.

    Args:
        revision: A git revision, or None for the working tree of `checkout`.
    """

    def __init__(self, checkout: Checkout, revision: str | None = None) -> None:
        self.checkout = checkout
        self.commit = None if revision is None else checkout.resolve_commit(revision)
        self._modules: dict[str, ParsedModule | None] = {}
        self._harness_hashes: dict[str, str] = {}

    def hash_harness(self, kind: str) -> str:
        """Return the hash of all code that a task of `kind` runs, except the method's."""
        if kind not in self._harness_hashes:
            modules = collect_modules(get_harness_modules(kind), self._find_module)
            self._harness_hashes[kind] = hash_modules(modules.values())
        return self._harness_hashes[kind]

    def hash_method(self, name: str, cards: dict[str, CardText]) -> str | None:
        """Return the hash of the method `name`, or None if this tree lacks its file."""
        if (content := self.read_file(cards[name].file)) is None:
            return None
        if not cards[name].file.endswith(".yaml"):
            return self._hash_classes([cards[name]], [], [])
        chain = validate_model(ChainFile, yaml.safe_load(content), cards[name].file)
        members = [cards[stage.method] for stage in chain.stages if stage.method in cards]
        return chain.compute_hash(self._hash_classes(members, [CHAIN_MODULE], [CHAIN_CLASS]))

    def find_method_class(self, card: CardText) -> tuple[str, ast.ClassDef] | None:
        """Return the module name and the class definition that hold `card`."""
        module_name = ".".join(["geoshift", *PurePosixPath(card.file).with_suffix("").parts])
        for node in self.parse(module_name).body:
            call = find_card_call(node) if isinstance(node, ast.ClassDef) else None
            for keyword in call.keywords if call else ():
                if keyword.arg == "name" and getattr(keyword.value, "value", None) == card.name:
                    assert isinstance(node, ast.ClassDef)
                    return module_name, node
        return None

    def parse(self, module_name: str) -> ast.Module:
        """Return the syntax tree of a module of geoshift, which is empty if there is none."""
        path, content = self._read_module(module_name) or ("", b"")
        try:
            return ast.parse(content)
        except PARSE_ERRORS as error:
            raise GeoshiftError(f"{path} is not valid Python: {error}.") from None

    def read_file(self, path: str) -> bytes | None:
        """Return the content of `path`, relative to the checkout, with LF line endings."""
        if self.commit is None:
            file = self.checkout.root / path
            if not file.is_file():
                return None
            if file.resolve() != self.checkout.root.resolve() / path:
                raise GeoshiftError(f"{file} is a link. Put the file itself there.")
            return read_normalized_bytes(file)
        if path not in self._blobs:
            return None
        blob, size = self._blobs[path]
        if size > MAX_BYTES:
            raise GeoshiftError(f"{path} is over the limit of {MAX_BYTES:,} bytes.")
        if blob not in _blob_contents:
            _blob_contents[blob] = self.checkout.run_git("cat-file", "blob", blob)
        return _blob_contents[blob].replace(b"\r\n", b"\n")

    @cached_property
    def _blobs(self) -> dict[str, tuple[str, int]]:
        """The object name and the size of each file of the commit, by path."""
        assert self.commit is not None
        listing = self.checkout.run_git("ls-tree", "-rlz", self.commit, "--", *SOURCE_DIRECTORIES)
        blobs = {}
        for line in filter(None, listing.decode(errors="replace").split("\0")):
            _, object_type, object_name, size, path = line.split(maxsplit=4)
            if object_type == "blob":
                blobs[path] = object_name, int(size)
        return blobs

    def _hash_classes(
        self, cards: list[CardText], module_names: list[str], class_names: list[str]
    ) -> str:
        for module_name, node in filter(None, map(self.find_method_class, cards)):
            module_names, class_names = [*module_names, module_name], [*class_names, node.name]
        parsed_modules = collect_modules(module_names, self._find_module, METHOD_PACKAGES)
        return hash_modules(parsed_modules.values(), class_names)

    def _read_module(self, name: str) -> tuple[str, bytes] | None:
        package, *parts = name.split(".")
        if package != "geoshift" or not parts or parts[0] not in SOURCE_DIRECTORIES:
            return None
        if not all(part.isidentifier() for part in parts):
            return None
        for path in "/".join([*parts, "__init__.py"]), "/".join(parts) + ".py":
            if (content := self.read_file(path)) is not None:
                return path, content
        return None

    def _find_module(self, name: str) -> ParsedModule | None:
        if name not in self._modules:
            self._modules[name] = None
            if module_source := self._read_module(name):
                path, content = module_source
                package = name if path.endswith("__init__.py") else name.rpartition(".")[0]
                try:
                    self._modules[name] = parse_module(content, package)
                except PARSE_ERRORS as error:
                    raise GeoshiftError(f"{path} is not valid Python: {error}.") from None
        return self._modules[name]
