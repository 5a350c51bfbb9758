"""The two paths that the old test script took. They are params, unless a project declares its own."""

from harness.manifest.nodes import Node

OLD_PARAMS = {
    name: Node({"env": Node(name.upper()), "path": Node("true")})
    for name in ("ascend_install_path", "ascend_3rd_lib_path")
}
