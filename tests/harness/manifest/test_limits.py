"""Each limit is rejected by name, in whatever shape it is passed, and what is within it loads."""

import subprocess
import sys
import time

import pytest

from harness.errors import HarnessError, suggestion


def numbers(count):
    return str(list(range(count)))


def lines(pattern, count):
    return "".join(pattern.replace("#", str(index)) + "\n" for index in range(count))


def errors_of(project):
    with pytest.raises(HarnessError) as raised:
        project.load()
    return str(raised.value).splitlines()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cases", "rest", "limit"),
    [
        ("a: {}", lambda: f"values: {{a: &a {'x' * (1 << 20)}, b: [{'*a, ' * 300}]}}", "256 MB of text"),
        ("a: {}", lambda: f"values: {{a: &a {'[' * 60}{']' * 60}, b: {'[' * 60}*a{']' * 60}}}", "100 levels"),
        ("a: {run: '" + "${{ v }}" * 40 + "'}", lambda: f"values: {{v: {'x' * (1 << 20)}}}", "32 MB"),
        (
            f"a: {{run: ['${{{{ v }}}}'], matrix: {{n: {numbers(300)}}}}}",
            lambda: f"values: {{v: {'x' * (1 << 20)}}}",
            "256 MB of text",
        ),
        (
            "a: {run: x, matrix: {m: [" + ", ".join(f"'${{{{ v{n} }}}}'" for n in range(400)) + "]}}",
            lambda: "values:\n  v0: x\n" + "".join(f"  v{n + 1}: ['${{{{ v{n} }}}}']\n" for n in range(400)),
            "100 levels",
        ),
        (
            lines("c#:", 1001),
            lambda: f"defaults: {{run: x, variants: {numbers(1000)}}}\nvariants:\n" + lines("  #:", 1000),
            "a million cases",
        ),
        (
            f"a: {{run: x, matrix: {{m: {numbers(1001)}}}, variants: {{v: }}}}",
            lambda: (
                f"values: {{n: {numbers(1000)}}}\n"
                f"variants: {{v: {{with: {{matrix: {{n: '${{{{ n }}}}'}}}}}}}}"
            ),
            "a million cases",
        ),
    ],
    ids=lambda value: str(value)[:15] if isinstance(value, str) else "",
)
def test_what_multiplies_is_rejected_by_name(project, cases, rest, limit):
    project.cases(cases, rest())
    (error,) = errors_of(project)
    assert error.startswith("suites/s.yaml:")
    assert f"limit of {limit}" in error


def test_cases_are_counted_over_all_files(project):
    for name in "abc":
        matrix = f"{{m: {numbers(600)}, n: {numbers(600)}}}"
        project.write(
            f"suites/{name}.yaml", f"suite: {name}\nkind: command\ncases: {{a: {{matrix: {matrix}}}}}"
        )
    assert errors_of(project) == ["suites/c.yaml:3: the project is over the limit of a million cases."]


def test_a_matrix_that_a_variant_shrinks_counts_as_shrunk(project):
    matrix = f"{{m: {numbers(1001)}, n: {numbers(1001)}}}"
    project.cases(
        f"a: {{run: x, matrix: {matrix}, variants: {{v: {{matrix: {{m: [1]}}}}}}}}",
        "variants: {v: {with: {matrix: {n: [2]}}}}",
    )
    assert list(project.load()) == ["s:a-1-2-v"]


@pytest.mark.parametrize(
    ("item", "size"), [("1", 1), ("[]", 1), ("{a}", 3), ("a: b", 3), ("? a", 3), ("[[1]]", 3)]
)
def test_the_limit_of_nodes_is_exact_without_aliases(project, monkeypatch, item, size):
    project.write("suites/s.yaml", f"values:\n  a: [{', '.join([item] * 100)}]")
    monkeypatch.setattr("harness.manifest.reader.MAX_NODES", 4 + 100 * size)
    assert "suites/s.yaml:2: with aliases expanded, the file is over the limit" in errors_of(project)[0]
    monkeypatch.setattr("harness.manifest.reader.MAX_NODES", 5 + 100 * size)
    assert project.load() == {}


def test_references_add_up_over_a_file_but_for_a_small_share_of_each_case(project, monkeypatch):
    monkeypatch.setattr("harness.manifest.references.MAX_NODES", 5000)
    case = f"a: {{run: '${{{{ table.words }}}}', matrix: {{n: {numbers(10)}}}}}"
    project.cases(case, f"values: {{table: {{words: {numbers(900)}, unused: {numbers(3000)}}}}}")
    assert len(project.load()) == 10
    project.cases(case, f"values: {{table: {{words: {numbers(2000)}}}}}")
    assert "with references expanded, this is over the limit" in errors_of(project)[0]


def test_a_shared_value_sees_each_case_s_own_names(project):
    project.cases(
        "a: {run: '${{ words }}'}\nb: {run: '${{ words }}', matrix: {n: [1, 2]}}\nc: {run: '${{ words }}'}",
        "values: {n: 0, inner: ['${{ n }}'], words: [echo, 'n=${{ inner }}']}",
    )
    assert [case.settings["run"][1] for case in project.load().values()] == ["n=0", "n=1", "n=2", "n=0"]


@pytest.mark.slow
@pytest.mark.parametrize(("count", "last"), [(250, "and 50 more errors"), (600, "and over 300 more errors")])
def test_a_flood_of_errors_is_cut_short(project, count, last):
    project.cases(lines("c#: {run: 'x ${{ valeu_# }}'}", count), "values:\n" + lines("  value_#: 1", count))
    errors = errors_of(project)
    assert (len(errors), errors[-1]) == (201, last)
    assert errors[12].endswith("Did you mean 'value_12'?")


def test_many_errors_among_many_names_get_suggestions_only_for_a_while(project, monkeypatch):
    monkeypatch.setattr("harness.manifest.nodes._MAX_SUGGESTION_SECONDS", 0.1)
    project.cases(lines("c#: {run: 'x ${{ valeu_# }}'}", 200), "values:\n" + lines("  value_#: 1", 10_000))
    started = time.process_time()
    errors = errors_of(project)
    assert time.process_time() - started < 10
    assert errors[0].endswith("Did you mean 'value_0'?")
    assert errors[-1].endswith("unknown reference 'valeu_199' in case 'c199'.")


@pytest.mark.parametrize("typo", ["ts:op17-f32-n9", "st:op17-f32-9", "st:op17-f3-n9", "ST:OP17-F32-N9"])
def test_a_name_is_suggested_among_thousands(typo):
    names = [f"st:op{op}-{dtype}-n{n}" for op in range(300) for dtype in ("i8", "f32") for n in range(10)]
    assert suggestion(typo, names) == " Did you mean 'st:op17-f32-n9'?"


def test_cached_manifests_load_without_importing_the_parser_or_the_validator(project):
    project.cases("a: {run: x, timeout: 1.5, env: {A: b}, expect: {exit: 1, stdout: {matches: [a+]}}}")
    code = (
        "import sys; from harness.engine.workspace import Workspace; root = sys.argv[1];"
        "print(*Workspace(root, root).load({}).tasks, *sys.modules)"
    )
    command = [sys.executable, "-c", code, project.root]
    first, second = (set(subprocess.check_output(command, text=True).split()) for _ in range(2))
    assert "s:a" in second
    assert first - second >= {
        "yaml",
        "jsonschema",
        "harness.manifest.expansion",
        "harness.manifest.references",
    }
