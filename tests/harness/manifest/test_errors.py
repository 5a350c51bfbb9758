"""A bad manifest gets located errors, all in one go."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import HarnessError
from harness.manifest.schema import CASE_KEYS


def errors_of(project):
    with pytest.raises(HarnessError) as raised:
        project.load()
    return str(raised.value).splitlines()


@pytest.mark.parametrize(
    ("cases", "rest", "expected"),
    [
        ("a: {run: x, timout: 1}", "", ":4: unknown key 'timout' in case 'a'. Did you mean 'timeout'?"),
        ("a: {run: x, expect: {stdout: {contain: x}}}", "", "Did you mean 'contains'?"),
        ("a: {run: x}", "default: {}", ":5: unknown key 'default'. Did you mean 'defaults'?"),
        ("a: {run: x}\na: {run: y}", "", ":5: duplicate key 'a'. It is also at suites/s.yaml:4."),
        (
            "a-1: {run: x}\na: {run: x, matrix: {n: [1]}}",
            "",
            ":5: duplicate id 's:a-1'. It is also at suites/s.yaml:4",
        ),
        ("a: {}", "", ":4: missing key 'run' in case 'a'"),
        ("a: {run: }", "", "'run' must be text or a list, not empty"),
        ("a: {run: x, timeout: soon}", "", "'timeout' must be a number, not 'soon'"),
        ("a: {run: x, timeout: 0}", "", "invalid 'timeout'"),
        ("a: {run: x, inputs: a.txt}", "", "Put it in [ ]"),
        ("a: {run: x, expect: {stdout: {matches: ['(']}}}", "", "not a valid regular expression"),
        (
            "a: {run: x, needs: ['s:b']}\nb: {run: x, needs: ['s:a']}",
            "",
            "a cycle of needs: s:a -> s:b -> s:a",
        ),
        (
            "a: {run: x, needs: [tol]}",
            "builds: {tool: {run: x}}",
            "unknown need 'tol' in case 'a'. Did you mean 'tool'",
        ),
        ("a: {run: x, uses: [board]}", "", "unknown resource 'board'"),
        ("a: {run: x, variants: [v3]}", "variants: {v35: }", "Did you mean 'v35'?"),
        ("a: {run: x, variants: []}", "", "'variants' must not be empty"),
        ("a: {run: x, matrix: {n: []}}", "", "the matrix key 'n' has an empty list"),
        ("a: {run: x, matrix: {n: [1]}, sequence: m}", "", "the sequence 'm' is not a matrix key"),
        ("a: {run: 'x ${{ nmae }}'}", "", "unknown reference 'nmae' in case 'a'. Did you mean 'name'?"),
        ("a: {run: 'x ${{ name'}", "", "a ${{ is not closed"),
        (
            "a: {run: 'x ${{ p }}'}",
            "values: {p: '${{ q }}', q: ['${{ p }}']}",
            "a cycle of references: p -> q",
        ),
        ("a: {run: 'x ${{ p }}'}", "params: {p: {env: NOT_SET_ANYWHERE}}", "Pass --p=VALUE"),
        ("a: {run: x, inputs: [suites/*.yml]}", "", "matches nothing, and nothing makes it"),
        ("a: {run: x, inputs: [*.c]}", "", "A value that starts with * needs quotes"),
        ("a: {run: [x, ${{ name }}]}", "", "a value with ${{ }} needs quotes"),
        ("a: {run: !!python/name:os.system x}", "", "unsupported tag"),
        ("a: {kind: comand, run: x}", "", "Did you mean 'command'?"),
        ("a: {kind: unloadable}", "", "the kind 'unloadable' could not be loaded"),
        ("a: {kind: typed, tolerance: exatc}", "", "(did you mean 'exact'?)"),
        ("a: {kind: typed, tolerance: {rtl: 1}}", "", "Did you mean 'rtol'?"),
        ("a: {kind: typed, sizes: []}", "", "'sizes' must not be empty"),
        ("a: {run: x}", "groups: {g: [h], h: [g]}", "a cycle of groups: g -> h -> g"),
        ("a: {run: x}", "groups: {g: ['s:nothing']}", "matches nothing in group 'g'"),
        ("a: {run: x}", "version: 2", "unsupported manifest version 2"),
        ("a: {run: x}", "builds: {b: {run: x, retries: 1}}", "unknown key 'retries' in build 'b'"),
        ("a: {run: x}", "values:\n\tn: 1", "Indent with spaces"),
        ("a: {run: x}", "values:\n  a:\xa01\n  b: 2", "no-break space"),
        ("a: {run: x}", "---\nsuite: t", "a second YAML document"),
    ],
)
def test_a_mistake_gets_one_message(project, cases, rest, expected):
    project.cases(cases, rest)
    (error,) = errors_of(project)
    assert expected in error


def test_all_errors_come_at_once_and_a_shared_one_only_once(project):
    project.cases("a: {matrix: {n: [1, 2]}}\nb: {needs: [nothing]}", "defaults: {run: x, colour: red}")
    project.write("suites/t.yaml", "values: {n: 1}\nresources: {board: 0}")
    project.write("suites/u.yaml", "values: {n: 2}")
    places = [error.partition(": ")[0] for error in errors_of(project)]
    assert places == ["suites/s.yaml:5", "suites/s.yaml:6", "suites/t.yaml:2", "suites/u.yaml:1"]


def test_an_unreadable_file_does_not_make_its_names_unknown_elsewhere(project):
    project.cases("a: {run: 'x ${{ n }}', variants: [v]}")
    (project.root / "suites/project.yaml").write_bytes(b"values:\n  n: caf\xe9\nvariants: {v: }")
    (error,) = errors_of(project)
    assert error.startswith("suites/project.yaml:2: this is not plain text")


def test_a_deleted_input_is_noticed_although_the_manifest_is_cached(project):
    project.cases("a: {run: x, inputs: [in.txt]}")
    path = project.write("in.txt", "")
    project.load()
    path.unlink()
    assert "the input 'in.txt' matches nothing" in errors_of(project)[0]


def tenfold(item):
    lines = [f"  n{level}: &n{level} [{', '.join([item(level - 1)] * 10)}]" for level in range(1, 9)]
    return "values:\n  n0: &n0 x\n" + "\n".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cases", "rest", "limit"),
    [
        ("a: {}", lambda: "#" * (33 << 20), "32 MB"),
        ("a: {}", lambda: "values: " + "[" * 101 + "]" * 101, "100 levels"),
        ("a: {}", lambda: "values: " + "[" * 5000, "100 levels"),
        ("a: {}", lambda: tenfold(lambda level: f"*n{level}"), "two million nodes"),
        (
            "a: {text: '${{ n8 }}'}",
            lambda: tenfold(lambda level: f"'${{{{ n{level} }}}}'"),
            "two million nodes",
        ),
        (
            "a: {matrix: {a: &n [0,1,2,3,4,5,6,7,8,9,10], b: *n, c: *n, d: *n, e: *n, f: *n}}",
            str,
            "a million cases",
        ),
    ],
)
def test_limits_are_rejected_by_name(project, cases, rest, limit):
    project.cases(cases, rest(), kind="typed")
    assert f"limit of {limit}" in errors_of(project)[0]


KEYS = st.sampled_from(
    [*CASE_KEYS, "run", "exists", "with", "prepend", "v", "path", "default", "suffix", "<<"]
)
VALUES = st.recursive(
    st.sampled_from(["", "v", "1", "command", "'${{ v }}'", "'a ${{ v.run }}'", "null", "[]"]),
    lambda inner: (
        st.lists(inner.filter(bool), max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(KEYS, inner, max_size=3).map(
            lambda entries: "{" + ", ".join(f"{key}: {value}" for key, value in entries.items()) + "}"
        )
    ),
    max_leaves=6,
)
SECTIONS = st.sampled_from(
    ["values", "params", "variants", "builds", "groups", "env", "resources", "defaults"]
)


@pytest.mark.exhaustive
def test_any_structure_loads_or_gets_located_errors(project):
    @settings(max_examples=200, derandomize=True, deadline=None, database=None)
    @given(VALUES, st.dictionaries(SECTIONS, VALUES, max_size=3))
    def check(case, sections):
        project.cases(f"a: {case}", "\n".join(f"{key}: {{v: {value}}}" for key, value in sections.items()))
        try:
            project.load()
        except HarnessError as error:
            assert all(line.startswith("suites/s.yaml:") for line in str(error).splitlines())

    check()


def test_a_value_that_recurs_is_validated_for_each_case_that_it_breaks(project):
    project.cases(
        "a: {run: x, retries: 1}\nb: {run: x, skip_exit: 0}\nc: {run: x, skip_exit: 0}\nd: {retries: 1}"
    )
    output = project.harness("lint").output
    assert (output.count("invalid 'skip_exit'"), output.count("missing key 'run'")) == (2, 1), output
