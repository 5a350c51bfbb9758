"""Sort names topologically, so that each comes after its dependencies."""

from collections.abc import Callable, Iterable


class CycleError(Exception):
    """A cycle of dependencies. `names` lists it, starting and ending with the same name."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(" -> ".join(names))
        self.names = names


def topological_order(wanted: Iterable[str], depends_on: Callable[[str], Iterable[str]]) -> list[str]:
    """Return the wanted names and their transitive dependencies, each after its own dependencies.

    Raise `CycleError` if there is no such order. Unlike graphlib, this keeps the given order where it can,
    and visits only what is wanted.
    """
    # A dictionary serves as an ordered set.
    done: dict[str, None] = {}
    for start in wanted:
        if start in done or not (needs := depends_on(start)):
            done.setdefault(start)
            continue
        # The stack of a depth-first search: each name, with the dependencies that it has yet to visit.
        # Recursion would overflow on a long chain.
        path = {start: iter(needs)}
        while path:
            name = next(path[next(reversed(path))], None)
            if name is None:
                done[path.popitem()[0]] = None
            elif name in path:
                names = list(path)
                raise CycleError([*names[names.index(name) :], name])
            elif name not in done:
                path[name] = iter(depends_on(name))
    return list(done)
