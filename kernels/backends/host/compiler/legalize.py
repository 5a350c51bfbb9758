import dataclasses

from kernels.schedule.kernel import Convert, Kernel, Node, Reduce


def widen_factors(kernel: Kernel) -> Kernel:
    """Convert the factors of each float product to the dtype that it accumulates in.

    The runtime's matrix product takes only f32 or f64 throughout. No result changes.
    """

    def change(node: Node) -> Node:
        if not (isinstance(node, Reduce) and node.is_product and node.dtype.is_float):
            return node
        factors = (
            each if each.dtype is node.dtype else Convert(node.dtype, (each,)) for each in node.operands
        )
        return dataclasses.replace(node, operands=tuple(factors))

    return kernel.rewrite(change)
