"""The versions of installed packages, as they go into keys."""

import pytest

from harness.deps.file_digests import MISSING
from harness.deps.installed import PackageVersions


@pytest.fixture
def site(tmp_path, monkeypatch):
    (tmp_path / "some_thing-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_a_version_is_read_from_the_metadata_once(site):
    metadata = site / "some_thing-1.0.dist-info/METADATA"
    metadata.write_text("Name: some-thing\nVersion: 1.0+local\n")
    packages = PackageVersions()
    assert packages.version("Some-Thing") == "1.0+local"
    metadata.unlink()
    assert packages.version("Some-Thing") == "1.0+local"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["some-thing", "not-installed"])
def test_a_package_without_metadata_is_missing(site, name):
    assert PackageVersions().version(name) == MISSING
