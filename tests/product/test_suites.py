"""CI runs most test files only through the suites, so none may be left out of them."""

import yaml

from tests.paths import ROOT


def test_every_test_file_is_in_a_suite():
    manifests = [yaml.safe_load(path.read_text()) for path in (ROOT / "suites/modules").glob("*.yaml")]
    folders = [
        ROOT / path for each in manifests for case in each["cases"].values() for path in case.get("paths", ())
    ]
    files = list((ROOT / "tests").rglob("test_*.py"))
    assert files
    assert [file for file in files if not any(map(file.is_relative_to, folders))] == []
