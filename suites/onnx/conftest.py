def pytest_addoption(parser):
    parser.addoption("--target", default="host", help="where the node tests run")
    parser.addoption("--parts", type=int, default=1, help="divide the node tests into this many fixed parts")
    parser.addoption("--part", type=int, default=0, help="the part to run, from 0")


def pytest_collection_modifyitems(items):
    """A part may hold no test of some fate, and pytest would report that as one that was skipped."""
    items[:] = [item for item in items if not item.name.endswith("[NOTSET]")]
