"""A value put into a shell string stays one word, as a real shell sees it."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.manifest.shell import QuotingError, ScriptBuilder

NASTY = st.text(alphabet="a '\"\\$`(){};#*\n~=", max_size=8)


def script_of(template, words):
    before, after = template.split("@")
    script = ScriptBuilder()
    script.add_text(before)
    script.add_words(words)
    script.add_text(after)
    return script.text


def output_of(script):
    return subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    "template",
    [
        "printf '<%s>' x@y",
        "printf '<%s>' 'x@y'",
        "E=; printf '<%s>' \"x$E@y\"",
        "printf %s \"$(printf '<%s>' x@y)\"",
        "# it's a comment\nprintf '<%s>' x@y",
        ": \\' \"'\" '\\' a#b $((1 << 2)); printf '<%s>' x@y",
    ],
)
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(value=NASTY)
def test_a_value_arrives_whole(template, value):
    assert output_of(script_of(template, [value])) == f"<x{value}y>"


def test_a_list_gives_one_word_each():
    assert output_of(script_of("printf '<%s>' @", ["a b", "", "*"])) == "<a b><><*>"


def test_a_value_cannot_leave_a_comment():
    assert output_of(script_of("true # @", ["\necho escaped"])) == ""


@pytest.mark.parametrize("template", ["echo `echo @`", "cat <<E\n@\nE", "echo ${X:-@}", "echo $((@))"])
def test_where_quoting_is_unsafe_only_harmless_values_go(template):
    assert output_of(script_of(template, ["12"])) == "12\n"
    with pytest.raises(QuotingError):
        script_of(template, ["1 $(2)"])


def test_a_param_reaches_the_command_whole(project):
    project.cases("a:\n  run: printf '<%s>' ${{ p }}", "params: {p: {default: x}}")
    assert project.run("--p=a b; exit 1").status == 0
    assert project.log("a") == "<a b; exit 1>"
