"""What a good manifest expands to."""

import math
import os

import pytest

from harness.manifest import reader


def test_ids_take_matrix_values_and_then_the_suffix(project):
    project.cases(
        """
        a:
          run: "true"
          matrix: {format: "${{ formats }}", level: [010]}
          variants: [base, fast]
        """,
        """
        values: {formats: [csv, a/b c]}
        variants: {base: {suffix: ""}, fast: }
        """,
    )
    assert list(project.load()) == ["s:a-csv-010", "s:a-a_b_c-010", "s:a-csv-010-fast", "s:a-a_b_c-010-fast"]


def test_mappings_merge_from_defaults_to_case_to_variant_and_other_values_replace(project):
    project.cases(
        """
        a:
          env: {B: case, C: case, D: case}
          tags: [case]
          variants: {v: {env: {D: further}}}
        """,
        """
        defaults: {run: "true", env: "${{ common }}", tags: [defaults]}
        values: {common: {A: defaults, B: defaults}}
        variants: {v: {with: {env: {C: variant, D: variant}}}}
        env: {A: project, E: project}
        """,
    )
    case = project.load()["s:a-v"]
    assert case.env == {"A": "defaults", "B": "case", "C": "variant", "D": "further", "E": "project"}
    assert case.tags == ("case",)


def test_a_sequence_waits_for_the_value_before_in_the_same_variant(project):
    project.cases(
        "a: {run: 'true', matrix: {stage: [one, two], n: [1, 2]}, sequence: stage, variants: [v]}",
        "variants: {v: {suffix: _v}}",
    )
    tasks = project.load()
    assert tasks["s:a-one-2_v"].needs == ()
    assert tasks["s:a-two-2_v"].needs == ("s:a-one-2_v",)


def test_scalars_take_the_type_that_is_wanted(project):
    project.cases(
        """
        a:
          texts: [ON, off, 010, 1.10, 695e0514, null, true]
          numbers: [1e-5, .inf, -.inf, inf, -Inf, 18446744073709551615, 0x10, -0.0, .nan]
          strides: [4, 2*n, "4", 1.10]
          tolerance: {rtol: 1e-3}
          sizes: [{n: "${{ n }}"}]
          text: ${{ n }}
        """,
        "values: {n: 07}",
        kind="typed",
    )
    settings = project.load()["s:a"].settings
    assert settings["texts"] == ["ON", "off", "010", "1.10", "695e0514", "null", "true"]
    *plain, negative_zero, nan = settings["numbers"]
    assert plain == [1e-5, math.inf, -math.inf, math.inf, -math.inf, 2**64 - 1, 16]
    assert math.copysign(1, negative_zero) == -1
    assert math.isnan(nan)
    assert settings["strides"] == [4, "2*n", "4", "1.10"]
    assert (settings["tolerance"], settings["sizes"], settings["text"]) == ({"rtol": 1e-3}, [{"n": 7}], "07")


def test_a_param_comes_from_the_command_line_else_its_variable_else_its_default(project, monkeypatch):
    project.cases(
        "a: {text: '${{ kit }}/${{ arch }}'}",
        "params: {kit: {default: kit, env: KIT, path: true}}",
        kind="typed",
    )
    arch = os.uname().machine
    assert project.load()["s:a"].settings["text"] == f"{project.root}/kit/{arch}"
    monkeypatch.setenv("KIT", "/from/variable")
    assert project.load()["s:a"].settings["text"] == f"/from/variable/{arch}"
    assert project.load(kit="/${{ given }}")["s:a"].settings["text"] == f"/${{{{ given }}}}/{arch}"


def test_references_reach_into_mappings_and_splice_lists(project):
    project.cases(
        "a: {matrix: {shape: [{n: 2, m: 3}]}, texts: ['${{ name }}', '${{ flags }}', 'm=${{ shape.m }}']}",
        "values: {flags: [-x, '${{ level }}'], level: -O2}",
        kind="typed",
    )
    assert project.load()["s:a-2_3"].settings["texts"] == ["a", "-x", "-O2", "m=3"]


def test_anchors_and_merge_keys_work(project):
    project.cases("a: &a {text: one, texts: [x]}\nb: {<<: *a, text: two}", kind="typed")
    assert project.load()["s:b"].settings == {"text": "two", "texts": ["x"]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_load_as_windows_saves_them(project, encoding):
    text = "---\r\nsuite: s\r\nkind: typed\r\ncases:\r\n  é:\r\n    text: |\r\n      one\r\n      two\r\n"
    (project.root / "suites/s.yml").write_bytes(text.encode(encoding))
    project.write("suites/empty.yaml", "")
    assert project.load()["s:é"].settings == {"text": "one\ntwo\n"}


def test_a_value_is_located_where_it_was_written(project):
    project.write("suites/project.yaml", "variants:\n  v:\n    with:\n      tolerance: exact\n")
    project.cases(
        """
        a:
          variants: [v]
          text: |
            first
            second
          sizes:
            - {n: 1}
            - {n: 2}
        """,
        "defaults: {texts: [x]}",
        kind="typed",
    )
    case = project.load()["s:a-v"]
    assert case.locate() == case.locate("absent") == "suites/s.yaml:4"
    assert case.locate("text", line=2) == "suites/s.yaml:8"
    assert case.locate("sizes", 1, "n") == "suites/s.yaml:11"
    assert case.locate("texts") == "suites/s.yaml:12"
    assert case.locate("tolerance") == "suites/project.yaml:4"


def test_a_manifest_is_parsed_again_only_if_it_or_its_dependencies_changed(project, monkeypatch):
    project.cases("a: {text: '${{ word }}'}", kind="typed")
    project.write("suites/t.yaml", "suite: t\nkind: command\ncases: {b: {run: one}}")
    project.write("suites/project.yaml", "values: {word: old}")
    project.load()
    parsed, read = [], reader.read_document
    monkeypatch.setattr(reader, "read_document", lambda file, *rest: parsed.append(file) or read(file, *rest))

    project.edit_in_secret("suites/t.yaml", "one", "two")
    assert project.load()["t:b"].settings["run"] == "two"
    assert parsed == ["suites/t.yaml"]

    monkeypatch.setattr("toy_kind.TypedKind.schema", {"properties": {"text": {"type": "string"}}})
    project.load()
    assert parsed == ["suites/t.yaml", "suites/s.yaml"]

    project.edit_in_secret("suites/project.yaml", "old", "new")
    assert project.load()["s:a"].settings["text"] == "new"


def test_a_variant_serves_kinds_that_lack_its_keys_but_a_misspelt_key_is_rejected(project):
    project.cases("a: {run: x, variants: [v]}", "variants: {v: {with: {target: v35, timeout: 7}}}")
    case = project.load()["s:a-v"]
    assert (case.settings, case.timeout) == ({"run": "x"}, 7)
    project.cases("a: {run: x, variants: [v]}", "variants: {v: {with: {tarket: v35}}}")
    assert "unknown key 'tarket'" in project.harness("lint").output


def test_a_variant_may_put_its_cases_in_a_suite_of_its_own(project):
    cases = "a: {run: x, variants: [plain, apart], matrix: {n: [1, 2]}, sequence: n}"
    project.cases(cases, "variants: {plain: {suffix: ''}, apart: {suffix: '', suite: 'far:off'}}")
    tasks = project.load()
    assert sorted(tasks) == ["far:off:a-1", "far:off:a-2", "s:a-1", "s:a-2"]
    assert tasks["far:off:a-2"].needs == ("far:off:a-1",)
    project.cases(cases, "variants: {plain: {}, apart: {suite: build}}")
    assert "kept for builds" in project.harness("lint").output
