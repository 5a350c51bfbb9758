"""`build/harness/` drops what no task refers to, and nothing that one does."""


def state_files(project):
    state = project.root / "build/harness"
    return sorted(str(path.relative_to(state)) for path in state.rglob("*") if path.is_file())


def test_edits_and_renames_leave_no_more_files_than_there_were(project):
    counts = []
    for number in range(4):
        project.toy_cases(f"it{number}: {{source: source.txt}}")
        project.write("source.txt", f"GOOD {number}")
        (project.root / f"suites/t{number - 1}.yaml").unlink(missing_ok=True)
        cases = f"bad{number}: {{run: cat data/*; false}}, good: {{run: cat data/*, inputs: [data]}}"
        project.write(f"suites/t{number}.yaml", f"{{suite: t, kind: command, cases: {{{cases}}}}}")
        for name in "abcdefgh":
            project.write(f"data/{name}", str(number))
        assert len(project.run().ran) == 3
        counts.append(len([name for name in state_files(project) if not name.startswith("deps/")]))
    assert counts[1:] == counts[:-1]
    assert not [name for name in state_files(project) if "it0" in name or "bad0" in name]
    assert "bad0" not in project.harness("history").output
    assert project.run().ran == {"bad3"}


def test_cases_that_were_not_selected_or_need_other_params_keep_their_passes(project):
    cases = "a: {run: echo a, inputs: [], matrix: {n: ['${{ p }}']}}\nb: {run: echo b, inputs: []}"
    project.cases(cases, "params: {p: {default: x}}")
    project.run()
    project.run("a", "--p=y")
    project.run("a", "--p=y", "--force")
    assert project.run().ran == set()
    assert project.log("b") == "b\n"


def test_what_build_only_has_compiled_is_kept_for_the_next_run(project):
    project.toy_cases("it: {source: source.txt}")
    project.run()
    project.write("source.txt", "GOOD too")
    project.run("--build-only")
    project.run()
    assert ": reused" in project.log("it")
