"""A shell string fails if any stage of a pipeline does, but for a writer that dies of SIGPIPE."""

import json
import os
import random
import subprocess

import pytest

from harness.kinds.command.pipefail import emulate_pipefail
from tests.kernels.programs import needs_programs

# Each script, and the status of a case that runs it.
SCRIPTS = {
    "false | cat": "failed",
    "true | false | cat": "failed",
    "x=$(false | cat)": "failed",
    "f() { false | cat; }; f": "failed",
    "sh -c 'kill -SEGV $$' | cat": "crashed",
    "false | cat & wait $!": "failed",
    "sleep 60 | sleep 60 & kill $!": "passed",
    "yes | head -n 1": "passed",
    "seq 200000 | cat | grep -q 1": "passed",
    "false | cat || true": "passed",
    "! false | cat": "passed",
    "echo 'false | cat' \"a | b\" # | false": "passed",
    "case a in b | a) true;; *) false;; esac": "passed",
    "cat <<END | grep -q 'a | b'\na | b\nEND": "passed",
    "exec 9>&1; echo a | cat >&9": "passed",
}


def test_each_script_gets_its_verdict(project):
    project.cases("\n".join(f"c{number}: {{run: {json.dumps(run)}}}" for number, run in enumerate(SCRIPTS)))
    assert dict(zip(SCRIPTS, project.run().verdicts.values(), strict=True)) == SCRIPTS


def test_a_build_fails_too(project):
    project.cases("it: {run: 'true', needs: [b]}", "builds: {b: {run: false | tee out, outputs: [out]}}")
    assert project.run().verdicts == {"it": "blocked"}


def script(rng, depth):
    """Return a random shell script, nested up to `depth` levels.

    Each stage reads all its input, so none dies of SIGPIPE, which bash's pipefail would treat differently.
    """

    def inner():
        return script(rng, depth - 1)

    def stage():
        return f"{{ cat; {inner()}; }}" if rng.randrange(2) else rng.choice(["cat", "sed 's/a|b/c/'"])

    simple = ["true", "echo 'a|b'", 'echo "$? \\" |"', "(exit 3)", "false", "echo a\\|b", "echo $((1 | 2))"]
    compound = [
        lambda: f"{{ {inner()}; }} | {stage()}",
        lambda: f"{rng.choice(simple)} |\n {stage()} | {stage()}",
        lambda: f"{inner()} && {inner()}",
        lambda: f"{inner()} || {inner()}",
        lambda: f"{inner()} # a | 'b\n{inner()}",
        lambda: f"if {inner()}; then {inner()}; else {inner()}; fi",
        lambda: f"for i in 1 2; do {inner()}; done | cat",
        lambda: f"case a in b|a) {inner()};; esac",
        lambda: f"( {inner()} ) 2>&1",
        lambda: f'{{ x="$( {inner()} )"; echo "$? $x"; }}',
        lambda: f"{{ cat <<E | {rng.choice(['cat', 'grep z'])}\n| a\nE\n}}",
    ]
    return rng.choice(compound)() if depth and rng.randrange(6) else rng.choice(simple)


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["/bin/sh", "bash"])
def test_a_random_script_ends_as_under_pipefail(shell):
    needs_programs("bash")

    def outcome(*command):
        ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
        return ended.returncode, ended.stdout, ended.stderr

    rng = random.Random(0)
    for text in (script(rng, 3) for _ in range(int(os.environ.get("PIPELINE_SCRIPTS", 60)))):
        if "<<" in text and "$( " in text:  # Bash 5.2 garbles a here-document inside `$( )`.
            text = text.replace("<<E", "# <<E").replace("\n| a\nE\n", "\n")
        expected = outcome("bash", "-o", "pipefail", "-c", text)
        assert outcome(shell, "-c", emulate_pipefail(text)) == expected, text
