"""`kernels export`: writes a graph as an ONNX file."""

from argparse import Namespace
from pathlib import Path

from kernels.cli.lookup import find_case
from kernels.driver.api import to_onnx
from kernels.driver.testing.settings import load_graph, locating_errors
from kernels.ir.errors import KernelsError


def export(options: Namespace) -> int:
    """Write the model of the graph or the case that the command line names."""
    case, root = find_case(options.source)
    graph = load_graph(case, root).graph
    with locating_errors(case, "graph"):
        content = to_onnx(graph).SerializeToString()
    is_file = Path(options.source).is_file()
    output = Path(options.output or f"{Path(case.id).stem if is_file else case.id.rpartition(':')[2]}.onnx")
    # A name that was not asked for must not replace a model that someone else made.
    if not options.output and output.exists() and output.read_bytes() != content:
        raise KernelsError(f"{output} exists. To replace it, or to write another file, give -o FILE")
    try:
        output.write_bytes(content)
    except OSError as error:
        raise KernelsError(f"cannot write {output}: {error.strerror}") from None
    print(f"wrote {output}")
    return 0
