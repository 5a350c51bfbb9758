"""Runs a `cmake` build: configures, builds its targets in one call, and says which of them failed."""

import os
import re
import time
from collections.abc import Collection, Mapping, Sequence

from harness.cache.files import FileDigests
from harness.errors import suggestion
from harness.kinds.cmake.configuring import configure, read_cache
from harness.kinds.cmake.freshness import Moment, discard_stale
from harness.kinds.cmake.graph import BuildGraph, make_graph, ninja_graph
from harness.kinds.cmake.ledger import ALL, Ledger, Target, load_ledger, save_ledger
from harness.kinds.cmake.origins import origins_of
from harness.layout import relative
from harness.model import Case, Completed, Context, InnerTest, Outcome
from harness.process.launcher import Aborted

_KEEP_GOING = {"Unix Makefiles": ["-k"], "Ninja": ["-k", "0"]}
_SYSTEM = ("/usr/include/", "/usr/lib/", "/lib/")
# Progress, and the tools' own remarks on a failure, which bury the compiler's.
_CHATTER = re.compile(
    r"\[ *\d+(%|/\d+)\] |-- |g?make(\[\d+\])?: (?!\*\*\* No rule)|ninja: (?!error)|FAILED: |$"
)
_MOST_LINES = 60


def build(case: Case, context: Context) -> Outcome:
    folder = os.path.normpath(context.root / case.settings["build"])
    try:
        ended, ledger = configure(case, context, folder, load_ledger(folder))
    except OSError as error:
        return Outcome(
            False, f"(cannot configure in {case.settings['build']}: {error.strerror})", broken=True
        )
    if ended.status:
        return Outcome(
            False, f"(CMake could not configure)\n{_complaint(ended)}", broken=True, explained=True
        )
    cache = read_cache(folder)
    if cache.get("CMAKE_GENERATOR") not in _KEEP_GOING:
        message = f"(the generator {cache.get('CMAKE_GENERATOR')} is not supported. Set `generator: Ninja`)"
        return Outcome(False, message, broken=True, explained=True)
    return _Builder(context, folder, cache, ledger).build(case.settings.get("targets", [ALL]))


class _Builder:
    def __init__(self, context: Context, folder: str, cache: Mapping[str, str], ledger: Ledger) -> None:
        self._context = context
        self._folder = folder
        self._cache = cache
        self._ledger = ledger
        self._files = FileDigests(str(context.root), f"{folder}/CMakeFiles")
        self._compilers = [path for name, path in cache.items() if re.fullmatch(r"CMAKE_\w+_COMPILER", name)]

    def build(self, targets: Sequence[str]) -> Outcome:
        before = self._now()
        nodes = {node for target in targets for node in before.graph.closure(target)}
        stale = discard_stale(before, nodes, self._ledger.signatures)
        started_ns, failed = time.time_ns(), set(targets)
        try:
            ended = self._call(self._worth_asking_for(targets, before, stale))
            failed = self._culprits(targets, before.graph) if ended.status else set()
        finally:
            # Even after an interrupt, what was built stays built.
            made_something = self._take_stock(targets, failed, before, started_ns)
        if not ended.status:
            return Outcome(True, reused=not made_something)
        known = before.graph.targets
        unknown = [
            f"there is no target '{n}'.{suggestion(n, known)}" for n in failed if n not in (ALL, *known)
        ]
        title = f"(could not build {', '.join(sorted(failed)) or 'everything in one call'})"
        tests = [InnerTest(target, "failed" if target in failed else "passed") for target in targets]
        message = "\n".join([title, *unknown, _complaint(ended)])
        return Outcome(False, message, tests=tests, broken=True, explained=True)

    def _worth_asking_for(self, targets: Sequence[str], now: Moment, stale: Collection[str]) -> Sequence[str]:
        """Make starts a dozen processes for each target, so those whose files are all intact are left out.

        Ninja is quick, and only it knows whether a command has changed.
        """
        if self._cache["CMAKE_GENERATOR"] == "Ninja":
            return targets
        intact = {name for name in targets if name in self._ledger.targets and now.is_intact(name, stale)}
        return [target for target in targets if target not in intact] or targets[:1]

    def _now(self) -> Moment:
        if self._cache["CMAKE_GENERATOR"] != "Ninja":
            return Moment(make_graph(self._folder), self._files, self._compilers)
        command = [self._cache["CMAKE_MAKE_PROGRAM"], "-C", self._folder, "-t", "deps"]
        headers = self._context.execute(command, capture=True, quiet=True).stdout
        return Moment(ninja_graph(self._folder, os.fsdecode(headers)), self._files, self._compilers)

    def _call(self, targets: Sequence[str], quiet: bool = False) -> Completed:
        command = ["cmake", "--build", self._folder, "-j", str(self._context.jobs), "--target", *targets]
        keep_going = _KEEP_GOING[self._cache["CMAKE_GENERATOR"]]
        return self._context.execute([*command, "--", *keep_going], capture=True, quiet=quiet)

    def _culprits(self, targets: Sequence[str], graph: BuildGraph) -> set[str]:
        """After a failed call. The others are built again, which takes no time, to be sure of them."""
        if len(targets) == 1:
            return set(targets)
        known = [target for target in targets if target in graph.targets]
        # Ninja builds nothing if it does not know one name.
        failed = (
            set() if known != list(targets) else {each for each in known if _lacks_an_object(graph, each)}
        )
        rest = [target for target in known if target not in failed]
        doubtful = rest if rest and self._call(rest, quiet=True).status else []
        doubtful += [target for target in targets if target not in known]
        return failed | {target for target in doubtful if self._call([target], quiet=True).status}

    def _take_stock(
        self, targets: Sequence[str], failed: Collection[str], before: Moment, since: int
    ) -> bool:
        """Saves the ledger, and returns whether any product is new."""
        try:
            after = self._now()
        except Aborted:
            after = Moment(before.graph, self._files, self._compilers)
        closures = {target: after.graph.closure(target) for target in targets}
        present = after.present({node for nodes in closures.values() for node in nodes})
        new = {
            product
            for product, stamp in present.items()
            if stamp[0] >= since or stamp != before.state(product).stamp
        }
        sound = {node for target, nodes in closures.items() if target not in failed for node in nodes}
        signatures = {
            product: "" if after.was_edited_since(product, since) else after.signature(product)
            for product in present
            if product in new or product in sound
        }
        files = {name: own for name, own in self._ledger.targets.items() if name not in failed}
        files |= {name: self._target(after, nodes) for name, nodes in closures.items() if name not in failed}
        root = str(self._context.root)
        remade = {relative(root, product) for product in new}
        origins = {path: own for path, own in self._ledger.origins.items() if path not in remade}
        origins |= origins_of(after, root, {product for product, own in signatures.items() if own}, origins)
        ledger = self._ledger._replace(
            signatures={**self._ledger.signatures, **signatures}, targets=files, origins=origins
        )
        save_ledger(self._folder, ledger)
        self._files.save()
        return bool(new)

    def _target(self, now: Moment, nodes: Collection[str]) -> Target:
        root, products = str(self._context.root), now.present(nodes)
        sources = (node for node in nodes if node not in now.graph.products and not node.startswith(_SYSTEM))
        return Target(
            {relative(root, path): now.state(path) for path in sources if now.state(path).stamp},
            tuple(sorted(relative(root, path) for path in products if "/CMakeFiles/" not in path)),
            tuple(sorted(relative(root, path) for path in products if path.endswith(".o"))),
        )


def _lacks_an_object(graph: BuildGraph, target: str) -> bool:
    objects = (node for node in graph.closure(target) & graph.products if node.endswith(".o"))
    return not all(map(os.path.exists, objects))


def _complaint(ended: Completed) -> str:
    """The first errors, which are the ones that matter."""
    lines = (ended.stdout + ended.stderr).decode(errors="surrogateescape").splitlines()
    # Ninja repeats the command after each FAILED.
    kept = [
        line
        for line, above in zip(lines, ["", *lines], strict=False)
        if not _CHATTER.match(line) and not above.startswith("FAILED: ")
    ]
    first = next((number for number, line in enumerate(kept) if re.search(r"\b[Ee]rror\b", line)), 0)
    kept = kept[max(0, first - _MOST_LINES // 4) :]
    more = [f"[{len(kept) - _MOST_LINES} more lines. See the log.]"] * (len(kept) > _MOST_LINES)
    return "\n".join([*kept[:_MOST_LINES], *more] or lines[-_MOST_LINES:])
