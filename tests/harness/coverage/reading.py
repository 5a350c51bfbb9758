"""Reads the LCOV report of a scratch project."""

import re


def lcov(project):
    """Return the counts of the lines of each file in the LCOV report."""
    files = {}
    for record in (project.root / "cov/coverage.info").read_text().split("end_of_record")[:-1]:
        name = re.search(r"SF:(.*)", record)[1].removeprefix(f"{project.root}/")
        files[name] = {int(line): int(count) for line, count in re.findall(r"\nDA:(\d+),(\d+)", record)}
    return files


def missed(project, name):
    """Return the lines of a file that did not run."""
    return [line for line, count in lcov(project)[name].items() if not count]
