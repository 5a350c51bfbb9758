"""What a release promises: the names in public.yaml, and that each sample in stored/ opens whole.

A sample never changes. A name does so only with an upgrade step in CHANGELOG.md.
"""

import inspect
import json
import pkgutil
import re
import shutil
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import yaml

import kernels
from harness.commands.dispatch import harness_command
from harness.commands.parser import COMMANDS
from harness.kinds.registry import KindRegistry
from harness.manifest.schema import editor_schema
from harness.model import Status
from kernels.cli.main import main as kernels_command
from kernels.ir.ops import OPS

HERE = Path(__file__).parent
PUBLIC = yaml.load((HERE / "public.yaml").read_text(), yaml.BaseLoader)


def words(text):
    return sorted(text.split())


@pytest.mark.parametrize("module", PUBLIC["exports"])
def test_a_package_exports_just_these_names(module):
    package = pkgutil.resolve_name(module)
    assert sorted(package.__all__) == words(PUBLIC["exports"][module])
    assert all(hasattr(package, name) for name in package.__all__)


@pytest.mark.parametrize("call", PUBLIC["calls"])
def test_a_call_keeps_its_arguments_in_order_and_needs_no_more(call):
    name, arguments = re.fullmatch(r"(.*)\((.*)\)", call).groups()
    promised = arguments.split(", ") if arguments else []
    own = [
        each.name + "=" * (each.default is not each.empty or each.kind is each.VAR_KEYWORD)
        for each in inspect.signature(pkgutil.resolve_name(name)).parameters.values()
        if each.name != "self"
    ]
    assert own[: len(promised)] == promised
    assert all(each.endswith("=") for each in own[len(promised) :])


def test_results_keep_their_members():
    builder = kernels.Builder("sample")
    value = builder.abs(builder.input("x", "f32", [2]))
    graph = kernels.optimize(program := builder.build())
    exe = kernels.compile(graph)
    exe.run({"x": np.ones(2, np.float32)})
    recording = kernels.record.load(HERE / "stored/v1/project/recorded/negate.prototxt")
    objects = {
        "value": value,
        "program": program,
        "instruction": program[0],
        "optimised graph": graph,
        "group": graph.groups[0],
        "executable": exe,
        "kernel": exe.kernels[0],
        "recording": recording,
        "recorded tensor": recording.inputs[0],
    }
    promised = [(what, name) for what, names in PUBLIC["members"].items() for name in names.split()]
    assert [(what, name) for what, name in promised if not hasattr(objects[what], name)] == []
    assert sorted(exe.stats) == words(PUBLIC["counters"])


def test_the_ops_and_statuses_are_these():
    assert sorted(OPS) == words(PUBLIC["ops"])
    assert sorted(Status) == words(PUBLIC["statuses"])


def help_of(command, capsys):
    program, *arguments = command.split()
    if program == "harness":
        assert harness_command(None, [*arguments, "--help"]) == 0
    else:
        with pytest.raises(SystemExit, match="0"):
            kernels_command([*arguments, "--help"])
    return capsys.readouterr().out


@pytest.mark.parametrize("command", PUBLIC["flags"])
def test_a_command_has_these_flags_and_an_example(command, capsys):
    text, example = help_of(command, capsys).split("\nexample: ")
    flags = set(re.findall(r"(?<![\w-])(-[a-z]|--[a-z][\w-]*)", text)) - {"-h", "--help"}
    assert sorted(flags) == words(PUBLIC["flags"][command])
    assert example.startswith(command)


def test_every_command_is_pinned(capsys):
    ours = re.search(r"\{(.*?)\}", help_of("kernels", capsys))[1].split(",")
    commands = {*(f"harness {name}" for name in COMMANDS), *(f"kernels {name}" for name in ours)}
    assert set(PUBLIC["flags"]) == {"harness", "kernels", *commands}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "list", "info", "clean", "forget"])
def test_doits_commands_have_an_example(shell, command):
    shell("harness init")
    assert f"example: doit {command}" in shell(f"doit {command} --help")


def keys_in(schema, path=()):
    """Each key's path. A `*` stands for a name that the user chooses."""
    for key, child in schema.get("properties", {}).items():
        yield ".".join((*path, key))
        yield from keys_in(child, (*path, key))
    if isinstance(child := schema.get("additionalProperties"), dict):
        yield from keys_in(child, (*path, "*"))
    for child in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *filter(None, [schema.get("items")])):
        yield from keys_in(child, path)


def manifest_keys():
    kinds = {name: KindRegistry("")[name].schema for name in PUBLIC["kinds"].split()}
    whole = editor_schema(kinds, KindRegistry("").build_systems())
    own = {name: set(keys_in(schema)) for name, schema in kinds.items()}
    common = set(keys_in(editor_schema({"command": {"properties": {"run": {}}}}, {})["$defs"]["case"])) - {
        "run"
    }
    return {"file": set(keys_in(whole)), "any case": common, **own}


def test_manifests_have_these_keys():
    points = distribution("fusion-harness").entry_points.select(group="harness.kinds")
    assert sorted(points.names) == words(PUBLIC["kinds"])
    found = manifest_keys()
    differing = {where: found[where] ^ set(PUBLIC["keys"].get(where, "").split()) for where in found}
    assert not any(differing.values()), f"public.yaml lacks these keys, or has them too many: {differing}"


@pytest.mark.slow
@pytest.mark.parametrize("sample", sorted((HERE / "stored").iterdir()), ids=lambda path: path.name)
def test_a_stored_manifest_chip_and_recording_give_the_stored_results(shell, sample):
    shutil.copytree(sample / "project", shell.folder, dirs_exist_ok=True)
    shell("harness run --force", status=1)
    stored, results = json.loads((sample / "results.json").read_text()), shell.results
    assert results["version"] == stored["version"]
    for was, now in zip(stored["cases"], results["cases"], strict=True):
        assert {field: type(now[field]) for field in was} == {field: type(was[field]) for field in was}
        assert all(now[field] == was[field] for field in ("id", "status", "cached"))
        assert all(old.items() <= new.items() for old, new in zip(was["tests"], now["tests"], strict=True))
        assert sorted(now) == words(PUBLIC["result fields"])
