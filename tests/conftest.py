"""Divides the tests into three tiers: quick, `slow` and `exhaustive`. docs/testing.md says what runs each."""

import os

import pytest

# Otherwise importing onnxruntime starts a thread that reports to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# The tests' own failing projects must not annotate a job that runs them.
os.environ.pop("GITHUB_ACTIONS", None)


def wants_only_quick_tests(config):
    """Say whether pytest was given neither a path nor `-m`."""
    return config.args_source is pytest.Config.ArgsSource.TESTPATHS and not config.option.markexpr


def is_quick(item):
    return not (item.get_closest_marker("slow") or item.get_closest_marker("exhaustive"))


def pytest_collection_modifyitems(config, items):
    if wants_only_quick_tests(config):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)


def pytest_terminal_summary(terminalreporter, config):
    if wants_only_quick_tests(config):
        terminalreporter.write_line(
            "The `slow` and `exhaustive` tests were left out. `pytest tests` runs all."
        )


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELS_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield
