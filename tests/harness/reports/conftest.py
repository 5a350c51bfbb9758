"""A browser, and a way to open a project's pages in it as CI would publish them."""

import shutil

import pytest

from tests.kernels.programs import needs_programs


@pytest.fixture(scope="module")
def browser():
    needs_programs("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def publish(browser, project, tmp_path):
    """A function that opens the report on a phone's screen, from a copy, with the project deleted."""
    context = browser.new_context(viewport={"width": 390, "height": 800})
    context.set_default_timeout(20_000)
    errors = []

    def open_report():
        for folder in ("build/reports", "cov"):
            if (project.root / folder).exists():
                shutil.copytree(project.root / folder, tmp_path / "site" / folder)
        shutil.rmtree(project.root)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / "site/build/reports/index.html").as_uri())
        return page

    yield open_report
    context.close()
    assert not errors
