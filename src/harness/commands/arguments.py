"""Reads the selectors, options and params of a command line."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.engine.options import Options, cores
from harness.errors import HarnessError, suggestion
from harness.model import Shard


class Request(NamedTuple):
    selectors: Sequence[str]
    params: Mapping[str, str]
    tags: Sequence[str] = ()
    variants: Sequence[str] = ()
    failed_only: bool = False
    verbose: bool = False
    options: Options = Options()
    shard: Shard | None = None
    cluster: str = ""
    # The options that doit is to get for the ordinary tasks.
    for_doit: Sequence[str] = ()

    @property
    def narrowed_by(self) -> str:
        """An option by which less may run than the selectors stand for, if there is one."""
        given = {
            "--tag": self.tags,
            "--variant": self.variants,
            "--failed": self.failed_only,
            "--shard": self.shard,
            "--build-only": self.options.build_only,
            "`--`": self.options.arguments,
        }
        return next((option for option, value in given.items() if value), "")


def parse(program: str, arguments: Sequence[str], *, selects: bool = True, runs: bool = False) -> Request:
    if "--" in arguments:
        if not runs:
            raise HarnessError(f"`{program}` runs nothing, so it takes no arguments after `--`.")
        split = arguments.index("--")
        request = parse(program, arguments[:split], runs=True)
        return request._replace(options=request.options._replace(arguments=tuple(arguments[split + 1 :])))
    if selects and not any(word.startswith("-") for word in arguments):
        # argparse would take a twentieth of a run with nothing to do.
        return Request(arguments, {}, options=Options(jobs=cores()))
    from harness.commands.parser import make_parser

    known, rest = make_parser(program, selects=selects, runs=runs).parse_known_args(arguments)
    selectors, params = [], {}
    for word in rest:
        name, equals, value = word.partition("=")
        if word.startswith("--") and equals:
            params[name[2:]] = value
        elif word.startswith("-"):
            spelled = [f"--{option.replace('_', '-')}" for option in vars(known) if len(option) > 1]
            advice = suggestion(word, spelled, f"A param is set as --NAME=VALUE. See `{program} --help`.")
            raise HarnessError(f"unknown option {word}.{advice}")
        elif selects:
            selectors.append(word)
        else:
            raise HarnessError(f"`{program}` takes no selector, but got '{word}'.")
    if not selects:
        return Request(selectors, params)
    request = Request(
        selectors, params, known.tag or (), known.variant or (), known.failed, shard=known.shard
    )
    if not runs:
        return request._replace(options=Options(cores(), covered=known.cov))
    options = Options(
        known.j or (cores() if known.process is None else max(known.process, 1)),
        known.force or known.always_execute,
        known.x,
        known.repeat,
        known.no_skips,
        known.build_only,
        known.update,
        known.cov,
        cache=known.cache or "",
        cache_bytes=known.cache_size,
    )
    if known.cache_size is not None and not known.cache:
        raise HarnessError("--cache-size caps a shared cache. Name its folder with --cache DIR.")
    if known.cluster and known.update:
        raise HarnessError("--update would rewrite the workers' golden files. Leave out --cluster.")
    for_doit = [
        *["--always-execute"] * options.force,
        *["--continue"] * vars(known)["continue"],
        *[f"--process={known.process}"] * (known.process is not None),
    ]
    return request._replace(verbose=known.v, options=options, cluster=known.cluster or "", for_doit=for_doit)
