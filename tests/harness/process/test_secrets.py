"""No value from the environment is stored in clear, and a secret is masked even where a task prints it."""

import zlib
from contextlib import suppress

import pytest

from harness.masking import MaskedStream, Masks, is_secret_name
from tests.kernels.programs import needs_programs

VALUES = {"API_TOKEN": "made-up'token-1", "DB_PASSWORD": "made-up-word-2", "SITE": "made-up-site-3"}


@pytest.fixture(autouse=True)
def _variables(monkeypatch):
    for name, value in VALUES.items():
        monkeypatch.setenv(name, value)


def files_with(project, text):
    """Return the files in `build/` and the shared cache that hold the text, even compressed."""
    found = []
    for path in (*project.root.glob("build/**/*"), *project.root.parent.glob("cache/**/*")):
        content = path.read_bytes() if path.is_file() else b""
        with suppress(zlib.error):
            content = zlib.decompress(content, wbits=47)  # With either header.
        found += [path] * (text.encode() in content)
    return found


def test_what_no_task_prints_is_in_no_file(project):
    project.write("Makefile", "out:\n\t@test -n '$(SITE)'; touch out\n")
    project.cases(
        """
        param: {run: 'test -n ${{ site }}', env: {COPY: 'a${{ site }}'}, cache: true, needs: [b]}
        checked: {run: 'true', expect: {stdout: {contains: '${{ site }}'}}}
        skipped: {run: 'true', skip: 'no ${{ site }}'}
        known: {run: 'false', xfail: 'no ${{ site }}'}
        variable: {run: 'test -z "$SITE"', pass_env: [SITE], cache: true}
        """,
        """
        params: {site: {default: "", env: SITE}}
        builds: {b: {run: 'make -s SITE="$SITE"', pass_env: [SITE], cache: true, outputs: [out]}}
        """,
    )
    report = project.run("--cache", "../cache", "--shard", "1/1")
    assert (report.verdicts["param"], report.cases["skipped"]["message"]) == ("passed", "no $SITE")
    assert files_with(project, "made-up") == []
    assert project.run().ran == {"checked", "known", "variable"}


@pytest.mark.slow
def test_a_secret_that_a_task_prints_is_masked_everywhere(project):
    project.write("test_a.py", "import os\ndef test_a(): assert os.environ['DB_PASSWORD'] == ''")
    project.cases(
        """
        traced: {run: 'set -x; echo "$API_TOKEN" "$SITE"', cache: true}
        checked: {run: 'echo ${{ secret }}', expect: {stdout: {contains: 'a${{ secret }}'}}}
        golden: {run: 'echo "$DB_PASSWORD"', expect: {stdout: {golden: build/golden}}}
        written: {run: 'echo "$DB_PASSWORD" > out', outputs: [out], cache: true}
        pytest: {kind: pytest, paths: [test_a.py], env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1'}}
        """,
        "params: {secret: {default: ''}}\ndefaults: {pass_env: [API_TOKEN, DB_PASSWORD, SITE]}",
    )
    for options in (["--update"], ["--cache", "../cache", "--shard", "1/1"]):
        report = project.run("--secret=made-up-param-4", "-v", *options)
        for secret in ("token-1", "word-2", "param-4"):
            assert secret not in report.output and files_with(project, secret) == []
    assert [name for name, verdict in report.verdicts.items() if verdict == "failed"] == ["checked", "pytest"]
    assert project.log("traced").endswith("*** made-up-site-3\n")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ctest", "meson"])
def test_a_runners_own_logs_are_masked(native, kind):
    needs_programs(kind)
    native.write("print.sh", 'echo "$DB_PASSWORD"')
    native.write("CMakeLists.txt", "project(p NONE)\nenable_testing()\nadd_test(a sh ../../print.sh)")
    native.write("meson.build", "project('p')\ntest('a', find_program('sh'), args: files('print.sh'))")
    native.cases(
        "it: {dir: build/b, needs: [b], pass_env: [DB_PASSWORD, SITE]}",
        f"builds: {{b: {{{kind.replace('ctest', 'cmake')}: {{source: .}}}}}}",
        kind,
    )
    assert native.run().status == 0
    assert files_with(native, "made-up") == []
    native.harness("clean")
    assert not (native.root / "build").exists()


def test_a_secret_is_masked_where_it_is_shortened_or_encoded():
    masks = Masks(["ghp_AAAABBBBCCCCDDDDEEEE", "p@ss wörd"])
    assert masks.masked("'ghp_AAAABB...CDDDDEEEE' == 'x'...") == "'***...***' == 'x'..."
    assert masks.masked(r"p%40ss+w%C3%B6rd b'p@ss w\xc3\xb6rd'") == "*** b'***'"


def test_a_secret_is_masked_however_its_output_is_cut():
    text = b"abab-secret abab-secret abab"
    for size in range(1, len(text)):
        pieces = []
        stream = MaskedStream(Masks(["ab-secret"]), pieces.append)
        for start in range(0, len(text), size):
            stream.write(text[start : start + size])
        stream.close()
        assert b"".join(pieces) == b"ab*** ab*** abab"


def test_a_name_says_whether_its_value_is_a_secret():
    assert all(
        map(is_secret_name, ["GH_TOKEN", "apiKey", "AWS_SECRET_ACCESS_KEY", "password", "APIKEY", "KEYS"])
    )
    assert not any(map(is_secret_name, ["KEYBOARD", "TOKENIZERS_PARALLELISM", "PATH", "PWD"]))
