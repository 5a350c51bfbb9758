"""Orders names so that each comes after those that it depends on."""

from collections.abc import Callable, Iterable


class Cycle(Exception):
    def __init__(self, names: list[str]) -> None:
        super().__init__(" -> ".join(names))
        self.names = names


def in_dependency_order(wanted: Iterable[str], depends_on: Callable[[str], Iterable[str]]) -> list[str]:
    """The wanted names and all that they depend on.

    Unlike graphlib, it keeps the given order where it can, and visits only what is wanted.
    """
    done: dict[str, None] = {}
    for start in wanted:
        if start in done or not (needs := depends_on(start)):
            done.setdefault(start)
            continue
        path = {start: iter(needs)}
        while path:
            name = next(path[next(reversed(path))], None)
            if name is None:
                done[path.popitem()[0]] = None
            elif name in path:
                names = list(path)
                raise Cycle([*names[names.index(name) :], name])
            elif name not in done:
                path[name] = iter(depends_on(name))
    return list(done)
