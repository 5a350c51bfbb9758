"""However a manifest was saved, it gives the same cases, or an error that says what to do."""

import codecs
import subprocess
from dataclasses import replace

import pytest

from harness.errors import HarnessError
from harness.manifest.shell import trim_script
from tests.savings import SAVINGS, YAML_SAVINGS

MANIFEST = """\
suite: s
kind: command
values: {word: naïve}
cases:
  script:
    inputs: []
    run: |
      # It's a comment.
      if true; then
        echo "${{ word }}"
      fi
    expect:
      stdout:
        contains: |
          naïve
"""


def save(project, content, name="s.yaml"):
    (project.root / "suites" / name).write_bytes(content)


def cases_of(project):
    return [replace(case, places="") for case in project.load().values()]


@pytest.mark.parametrize("saving", YAML_SAVINGS)
def test_each_saving_gives_the_same_cases(project, saving):
    save(project, MANIFEST.encode())
    clean = cases_of(project)
    save(project, YAML_SAVINGS[saving](MANIFEST))
    assert cases_of(project) == clean
    assert clean[0].settings["expect"]["stdout"]["contains"] == "naïve\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("header", "expected"), [("|", "x\n"), ("|-", "x"), ("|+", "x\n"), (">", "x\n")])
def test_a_block_that_ends_the_file_needs_no_final_newline(project, encoding, newline, header, expected):
    text = f"suite: s\nkind: typed\ncases:\n  a:\n    text: {header}\n      x".replace("\n", newline)
    for ending in ("", newline):
        save(project, (text + ending).encode(encoding))
        assert project.load()["s:a"].settings["text"] == expected


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(
    ("last_line", "advice"),
    [("colour: red", "unknown key"), ("\x1b: a", "Delete it"), ("a: b: c", "Check the indentation")],
)
def test_each_saving_gives_an_error_the_same_line(project, saving, last_line, advice):
    # In UTF-16 these two characters contain the bytes of LF and CR.
    save(project, SAVINGS[saving](f"# 上不\n{MANIFEST}{last_line}\n"))
    with pytest.raises(HarnessError, match=rf"\Asuites/s.yaml:17: .*{advice}"):
        project.load()


def test_saving_again_reruns_nothing(project):
    save(project, MANIFEST.encode())
    assert project.run().ran == {"script"}
    (project.root / "suites/s.yaml").unlink()
    with_blanks = MANIFEST.rstrip("\n").replace("\n", " \t\n")
    save(project, YAML_SAVINGS["utf-16-le"](with_blanks), "S.YML")
    report = project.run()
    assert (report.verdicts, report.ran) == ({"script": "passed"}, set())


def test_backups_and_lock_files_are_not_manifests(project):
    for name in ("s.yaml", "s.yaml~", "s.yaml.bak", "s.yaml.orig", "#s.yaml#", ".#s.yaml", "._s.yaml"):
        save(project, MANIFEST.encode(), name)
    assert list(project.load()) == ["s:script"]


@pytest.mark.parametrize(
    ("content", "line", "advice"),
    [
        (MANIFEST.encode("cp1252"), 3, "Save the file as UTF-8"),
        (MANIFEST.replace("\n", "\r").encode("cp1252"), 3, "Save the file as UTF-8"),
        (MANIFEST.encode("utf-16-le"), 1, "Save the file as UTF-8"),
        (codecs.BOM_UTF32_LE + MANIFEST.encode("utf-32-le"), 1, "Save the file as UTF-8"),
        (codecs.BOM_UTF32_BE + MANIFEST.encode("utf-32-be"), 1, "Save the file as UTF-8"),
        (f"{MANIFEST}\x1a".encode(), 16, 'Delete it, or write "\\u001a"'),
        (MANIFEST.encode("utf-16")[:-1], 15, "Save the file as UTF-8"),
        (MANIFEST.replace("naïve", "\x1b[0m").encode("utf-16"), 3, 'write "\\u001b"'),
        (MANIFEST.replace("  script", "\tscript").encode("utf-16"), 5, "Indent with spaces"),
        (MANIFEST.replace("naïve}", '"C:\\work"}').encode(), 3, "Use single quotes"),
        (MANIFEST.replace("then", "\\ ").encode(), 9, "a blank follows the \\"),
        (MANIFEST.replace("inputs", "in\u200bputs").encode(), 6, "'in\\u200bputs' in case 'script'. Did you"),
        (f"```yaml\n{MANIFEST}```\n".encode(), 1, "Delete the lines of Markdown's"),
        (f"```yaml\n{MANIFEST}```\n".encode("utf-8-sig"), 1, "Delete the lines of Markdown's"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_what_cannot_be_read_is_located_with_advice(project, content, line, advice):
    save(project, content)
    with pytest.raises(HarnessError) as raised:
        project.load()
    assert str(raised.value).startswith(f"suites/s.yaml:{line}: ")
    assert advice in str(raised.value)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo a  \necho b\t\n", "echo a\necho b\n"),
        ("echo 'a  \nb' \n", "echo 'a  \nb'\n"),
        ('echo "a \\ \nb" \n', 'echo "a \\ \nb"\n'),
        ("echo a\\ \necho \\\\ \n", "echo a\\ \necho \\\\\n"),
        ("echo a \\\n  b \n", "echo a \\\n  b\n"),
        ("# it's \\ \necho a \n", "# it's \\\necho a\n"),
        ("true \ncat <<E\na \\ \nE\n", "true\ncat <<E\na \\ \nE\n"),
    ],
)
def test_a_script_loses_only_the_trailing_blanks_that_the_shell_ignores(script, expected):
    assert trim_script(script) == expected
    assert subprocess.check_output(["sh", "-c", expected]) == subprocess.check_output(["sh", "-c", script])


def test_a_block_keeps_its_trailing_blanks_unless_its_kind_says_otherwise(project, monkeypatch):
    project.write("suites/s.yaml", "suite: s\nkind: typed\ncases:\n  a:\n    text: |\n      x \n")
    assert project.load()["s:a"].settings["text"] == "x \n"
    schema = {"properties": {"text": {"type": "string", "x-trim": True}}}
    monkeypatch.setattr("toy_kind.TypedKind.schema", schema)
    assert project.load()["s:a"].settings["text"] == "x\n"


def test_an_editors_hidden_folder_holds_no_manifests(project):
    project.cases("a: {run: 'true'}")
    project.write("suites/.ipynb_checkpoints/s.yaml", (project.root / "suites/s.yaml").read_text())
    assert list(project.load()) == ["s:a"]


def test_a_golden_file_with_a_byte_order_mark_is_named_for_it(project):
    project.cases("a: {run: echo hi, expect: {stdout: {golden: golden}}}")
    (project.root / "golden").write_text("hi\n", "utf-16")
    assert "starts with a byte-order mark" in project.run().cases["a"]["message"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("//server/share", "matches nothing"), ("**/" * 1200 + "x", "over the limit of 100 levels")],
    ids=["network", "deep"],
)
def test_an_odd_input_is_a_located_error(project, path, message):
    project.cases(f"a: {{run: 'true', inputs: ['{path}'], outputs: [made]}}")
    output = project.harness("lint").output
    assert output.startswith("suites/s.yaml:4: ")
    assert message in output
