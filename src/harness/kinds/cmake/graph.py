"""Reads which file is made from which out of the Makefiles or the Ninja file that CMake wrote."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

_MAKE_WORD = re.compile(r"(?:\\.|[^\s\\])+")
_MAKE_RULE = re.compile(r"^(?![\t#])((?:\\.|[^\n:=\\])+):(?: (.*))?$(\n\t)?", re.MULTILINE)
_NINJA_WORD = re.compile(r"(?:\$.|[^ :$])+|:")


class BuildGraph:
    """Nodes are absolute paths. A name that is no file, such as `all`, is one too."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.inputs: dict[str, set[str]] = defaultdict(set)
        # What must be made first, though its content does not matter.
        self.ordered_after: dict[str, set[str]] = defaultdict(set)
        # The nodes that a command makes.
        self.products: set[str] = set()
        self.targets: dict[str, str] = {}
        self.node = cache(lambda name: os.path.normpath(os.path.join(folder, name)))

    def closure(self, target: str) -> set[str]:
        """All the nodes that building a target may look at."""
        pending = [self.targets.get(target) or self.node(target)]
        found = set(pending)
        while pending:
            node = pending.pop()
            new = {*self.inputs.get(node, ()), *self.ordered_after.get(node, ())} - found
            found |= new
            pending += new
        return found


def _text(path: str) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


def make_graph(folder: str) -> BuildGraph:
    graph = BuildGraph(folder)
    for name, needs, _ in _make_rules(f"{folder}/CMakeFiles/Makefile2"):
        own, _, step = name.rpartition("/")
        if step == "all":
            graph.ordered_after[graph.node(name)].update(map(graph.node, needs))
            if own.endswith(".dir"):
                graph.targets[os.path.basename(own).removesuffix(".dir")] = graph.node(name)
    for node in graph.targets.values():
        own = os.path.dirname(node)
        graph.ordered_after[node].update((f"{own}/depend", f"{own}/build"))
        _add_make_rules(graph, f"{own}/build.make", f"{own}/depend.make", f"{own}/link.d")
    depfiles = [f"{product}.d" for product in graph.products if ".dir/" in product]
    _add_make_rules(graph, *depfiles, *glob.glob(f"{glob.escape(folder)}/CMakeFiles/d/*.d"))
    return graph


def _add_make_rules(graph: BuildGraph, *files: str) -> None:
    for name, needs, has_recipe in (rule for file in files for rule in _make_rules(file)):
        graph.inputs[graph.node(name)].update(map(graph.node, needs))
        if has_recipe:
            graph.products.add(graph.node(name))


def _make_rules(file: str) -> Iterator[tuple[str, list[str], bool]]:
    """Each rule's target and prerequisites, and whether it has a recipe."""
    for names, needs, recipe in _MAKE_RULE.findall(_text(file).replace("\\\n", " ")):
        for name in _make_words(names):
            if not name.startswith((".PHONY", ".SUFFIXES", "%")):
                yield name, _make_words(needs), bool(recipe)


def _make_words(text: str) -> list[str]:
    if "\\" not in text and "$" not in text:
        return text.split()
    words = _MAKE_WORD.findall(text.replace("$(EQUALS)", "=").replace("$$", "$"))
    return [re.sub(r"\\([ #:])", r"\1", word) for word in words]


def ninja_graph(folder: str, headers: str) -> BuildGraph:
    """`headers` is what `ninja -t deps` prints."""
    graph = BuildGraph(folder)
    text = _text(f"{folder}/build.ninja").replace("${cmake_ninja_workdir}", "")
    for statement, variables in re.findall(r"^build (.*)((?:\n  .*)*)", text, re.MULTILINE):
        words = _NINJA_WORD.findall(statement)
        rule, *needs = words[words.index(":") + 1 :]
        barrier = needs.index("||") if "||" in needs else len(needs)
        for node in _ninja_nodes(graph, words[: words.index(":")]):
            graph.inputs[node].update(_ninja_nodes(graph, needs[:barrier]))
            graph.ordered_after[node].update(_ninja_nodes(graph, needs[barrier:]))
            # A source that is only marked GENERATED gets a custom command that does nothing.
            if rule != "phony" and (rule != "CUSTOM_COMMAND" or re.search(r"\n  COMMAND = \S", variables)):
                graph.products.add(node)
            if os.path.dirname(node) == folder:
                graph.targets[os.path.basename(node)] = node
    for entry in filter(None, headers.split("\n\n")):
        title, *lines = entry.splitlines()
        graph.inputs[graph.node(title.rpartition(": #deps")[0])].update(
            graph.node(line[4:]) for line in lines
        )
    return graph


def _ninja_nodes(graph: BuildGraph, words: Iterable[str]) -> list[str]:
    return [graph.node(re.sub(r"\$(.)", r"\1", word)) for word in words if word not in ("|", "||", "|@")]
