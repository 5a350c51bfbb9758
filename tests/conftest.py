from contextlib import nullcontext

import pytest

from tests.untraced import untraced


def is_quick(config):
    return config.args_source is pytest.Config.ArgsSource.TESTPATHS


def pytest_collection_modifyitems(config, items):
    if is_quick(config):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_terminal_summary(terminalreporter, config):
    if is_quick(config):
        terminalreporter.write_line("The tests marked `slow` were left out. `pytest tests` runs them too.")


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELS_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(autouse=True)
def _slow_tests_are_untraced(request):
    with untraced() if request.node.get_closest_marker("slow") else nullcontext():
        yield
