"""An incremental build gives what a clean one would, and does no more than it must."""

import os
import shutil
import subprocess
import sys

import pytest

from harness.process import pool, slots
from tests.harness.native import CMAKE_HEAD

GENERATORS = pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
# A compiler that notes each source.
WRAPPER = """#!/bin/sh
for word; do case $word in *.c) echo "${{word##*/}}" >>"{log}";; esac; done
exec cc "$@"
"""
MAKEFILE = """\
OBJECTS := $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))
build/unit: $(OBJECTS)
\t$(CC) -o $@ $^
build/%.o: src/%.c
\t@mkdir -p build
\t$(CC) $(CFLAGS) -Ifirst -Isecond -MMD -c $< -o $@
-include $(OBJECTS:.o=.d)
"""
SOURCES = {
    "src/main.c": '#include "a.h"\nint other(void);\nint main(void) { return A + other(); }\n',
    "src/other.c": "#ifndef BAD\n#define BAD 0\n#endif\nint other(void) { return BAD; }\n",
    "second/a.h": "#define A 0\n",
    "first/keep": "",
}


class Built:
    """A project whose one case runs the program `unit`."""

    def __init__(self, project, build, program="build/unit", **files):
        self.project, self.root = project, project.root
        self.log = project.root.parent / "compiled"
        self.cc = project.write("../cc", WRAPPER.format(log=self.log), executable=True).resolve()
        for name, text in {**SOURCES, **files}.items():
            project.write(name, "").write_text(text)
        self.define(build, program)

    def define(self, build, program="build/unit"):
        self.project.cases(
            f"it: {{needs: [b], cache: true, run: {program}}}",
            f"env: {{CC: {self.cc}}}\nbuilds:\n  b: {build}",
        )

    def run(self, *options):
        """Run the harness, and return the verdict and the sources that were compiled."""
        self.log.write_text("")
        self.report = self.project.run(*options)
        names = self.log.read_text().split()
        return self.report.verdicts["it"], sorted(
            name for name in names if name in os.listdir(self.root / "src")
        )

    def is_up_to_date(self):
        return self.project.harness("why").output == "build:b: up to date\ns:it: up to date\n"

    def break_and_restore(self, name, old, new):
        """Check that an edit fails the case and that undoing it passes. Return what the edit recompiled."""
        self.project.edit_in_secret(name, old, new)
        verdict, compiled = self.run()
        assert verdict != "passed"
        self.project.edit_in_secret(name, new, old)
        assert self.run()[0] == "passed", self.report.output
        return compiled


def script(project, text, **files):
    """Return a project that a shell script has just built."""
    built = Built(
        project, "{run: sh build.sh, cache: true, outputs: [build/unit]}", **{"build.sh": text, **files}
    )
    assert built.run()[0] == "passed", built.report.output
    assert built.is_up_to_date()
    return built


def cmake(project, generator, lists="", defines="", **files):
    """Return a project that CMake has just built, with `lists` added to its CMakeLists.txt."""
    lists = (
        f"{CMAKE_HEAD}file(GLOB sources src/*.c)\nadd_executable(unit ${{sources}})\n"
        f"target_include_directories(unit PRIVATE first second ${{CMAKE_BINARY_DIR}})\n{lists}\n"
    )
    build = f"{{cmake: {{generator: {generator}, defines: {{{defines}}}}}}}"
    built = Built(project, build, "build/b/unit", **{"CMakeLists.txt": lists, **files})
    assert built.run()[0] == "passed", built.report.output
    assert built.is_up_to_date()
    return built


@pytest.fixture(params=["make", "Unix Makefiles", "Ninja"])
def built(request, native):
    if request.param == "make":
        return script(native, "make -j2", Makefile=MAKEFILE)
    return cmake(native, request.param)


@pytest.mark.exhaustive
def test_each_change_recompiles_only_what_it_affects(built):
    assert built.break_and_restore("src/other.c", "BAD 0", "BAD 1") == ["other.c"]
    assert built.break_and_restore("second/a.h", "0", "1") == ["main.c"]
    built.project.write("first/a.h", "#define A 1")
    assert built.run() == ("failed", ["main.c"])
    (built.root / "first/a.h").unlink()
    assert built.run() == ("passed", ["main.c"])
    built.project.write("README", "")
    assert built.run() == ("passed", [])
    built.project.write(
        "src/third.c", "void exit(int); __attribute__((constructor)) void f(void) { exit(1); }"
    )
    os.utime(built.root / "src/third.c", (1e9, 1e9))
    assert built.run() == ("failed", ["third.c"])
    (built.root / "src/third.c").unlink()
    assert built.run() == ("passed", [])
    assert not list(built.root.glob("build/**/third*.o"))
    built.cc.write_text(built.cc.read_text().replace("exec cc", "exec cc -DBAD=1"))
    assert built.run() == ("failed", ["main.c", "other.c"])


@pytest.mark.exhaustive
def test_a_tree_that_a_person_has_built_is_built_again_and_nothing_is_removed(built):
    for state in [built.root / "build/harness/builds", *built.root.glob("build/b/CMakeFiles/harness.state")]:
        shutil.rmtree(state) if state.is_dir() else state.unlink(missing_ok=True)
    (built.root / "build/harness/journal").unlink()
    built.project.edit_in_secret("src/other.c", "BAD 0", "BAD 1")
    assert built.run() == ("failed", ["main.c", "other.c"])
    built.project.edit_in_secret("src/other.c", "BAD 1", "BAD 0")
    assert built.run() == ("passed", ["other.c"])
    assert built.is_up_to_date()


@pytest.mark.slow
def test_a_failed_build_keeps_what_it_made(built):
    built.project.edit_in_secret("second/a.h", "define", "error ")
    built.project.write("src/other.c", "int other(void) { return 0; }")
    assert built.run() == ("blocked", ["main.c", "other.c"])
    built.project.edit_in_secret("second/a.h", "error ", "define")
    assert built.run() == ("passed", ["main.c"])


@pytest.mark.slow
def test_without_an_observer_every_run_builds_from_nothing(built, monkeypatch):
    def refuse(*_):
        raise slots.Unobservable("seccomp is not available")

    monkeypatch.setattr(pool, "Slot", refuse)
    built.project.write("first/a.h", "#define A 1")
    assert built.run() == ("failed", ["main.c", "other.c"])
    built.project.edit_in_secret("first/a.h", "1", "0")
    assert built.run() == ("passed", ["main.c", "other.c"])
    assert built.run() == ("passed", ["main.c", "other.c"])


@pytest.mark.slow
def test_a_copy_of_a_built_project_is_built_from_its_own_files(built, make_project):
    copy = make_project("copy")
    shutil.copytree(built.root, copy.root, symlinks=True, dirs_exist_ok=True)
    copy.edit_in_secret("second/a.h", "0", "1")
    assert copy.run().verdicts == {"it": "failed"}
    assert built.run() == ("passed", [])


def test_a_recipes_lines_are_one_step(native):
    rules = "build/main.o: stamp\nstamp:\n\tcp word.txt first/a.h\n\ttouch $@\n"
    built = script(native, "make", Makefile=MAKEFILE + rules, **{"word.txt": "#define A 0"})
    assert built.break_and_restore("word.txt", "0", "1") == ["main.c"]


def test_a_recipe_that_failed_half_way_leaves_no_product(native):
    rules = "build/main.o: first/a.h\nfirst/a.h:\n\t(echo '#define A 0'; grep -q good word.txt) >$@\n"
    built = script(native, "make", Makefile=MAKEFILE + rules, **{"word.txt": "good"})
    native.write("word.txt", "evil")
    assert [built.run()[0] for _ in range(2)] == ["blocked", "blocked"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "CFLAGS := $(if $(wildcard second/*.bad),-DBAD=1)",
        "CFLAGS := $(shell test -e second/x.bad && echo -DBAD=1)",
        "export FLAGS := $(if $(wildcard second/*.bad),-DBAD=1)\nCFLAGS = $$FLAGS",
    ],
)
def test_a_file_that_changes_makes_commands_rebuilds_them(native, line):
    built = script(native, "make", Makefile=f"{line}\n{MAKEFILE}")
    native.write("second/x.bad", "")
    assert built.run()[0] == "failed"


@pytest.mark.slow
@pytest.mark.parametrize("start", ["make $(cat flags)", 'env -i PATH="$PATH" make CC=$CC $(cat flags)'])
def test_what_a_script_read_counts_for_the_steps_under_it(native, start):
    built = script(native, start, Makefile=MAKEFILE, flags="CFLAGS=-DBAD=0")
    assert built.break_and_restore("flags", "0", "1") == ["main.c", "other.c"]
    assert "main.c" in built.break_and_restore("second/a.h", "0", "1")


@pytest.mark.slow
def test_a_script_that_goes_by_time_stamps_stays_incremental(native):
    text = """
        for name in main other; do
          test build/$name.o -nt src/$name.c || $CC -Isecond -c src/$name.c -o build/$name.o
        done
        $CC -o build/linked build/main.o build/other.o
        test -e build/unit || cp build/linked build/unit
    """
    built = script(native, text)
    assert built.break_and_restore("second/a.h", "0", "1") == ["main.c"]
    assert built.break_and_restore("src/other.c", "BAD 0", "BAD 1") == ["other.c"]


def test_a_tool_that_the_harness_has_never_heard_of_is_made_to_rebuild(native):
    tool = "import os, shutil\nif not os.path.exists('build/unit'): shutil.copy('unit.sh', 'build/unit')"
    native.write("unit.sh", "").chmod(0o755)
    built = script(native, f"{sys.executable} -S tool.py", **{"tool.py": tool, "unit.sh": "exit 0"})
    built.break_and_restore("unit.sh", "0", "1")


@pytest.mark.slow
@GENERATORS
def test_cmake_behind_a_script_stays_incremental(native, generator):
    lists = f"{CMAKE_HEAD}include_directories(second)\nadd_executable(unit src/main.c src/other.c)"
    text = f"cmake -B build/c -G '{generator}'; cmake --build build/c; cp build/c/unit build"
    built = script(native, text, **{"CMakeLists.txt": lists})
    assert built.break_and_restore("second/a.h", "0", "1") == ["main.c"]


@pytest.mark.exhaustive
@GENERATORS
def test_files_that_no_depfile_lists_count(native, generator):
    lists = """
        file(COPY copied.h DESTINATION .)
        add_custom_command(OUTPUT made.h COMMAND cp ${CMAKE_SOURCE_DIR}/made.in made.h VERBATIM)
        target_sources(unit PRIVATE made.h)
        target_compile_options(unit PRIVATE "-Wa,-I${CMAKE_SOURCE_DIR}")
    """
    header = """
        #include "copied.h"
        #include "made.h"
        #if __has_include("extra.h")
        #error extra
        #endif
        __asm__(".section .rodata\\nblob: .incbin \\"blob.bin\\"\\n.text");
        extern const char blob[];
        #define A (COPIED + MADE + blob[0] - '0')
    """
    files = {
        "copied.h": "#define COPIED 0",
        "made.in": "#define MADE 0",
        "blob.bin": "0",
        "second/a.h": header,
    }
    built = cmake(native, generator, lists, **files)
    for name in ("copied.h", "made.in", "blob.bin"):
        assert built.break_and_restore(name, "0", "1") == ["main.c"]
    native.write("first/extra.h", "")
    assert built.run()[0] == "blocked"


@pytest.mark.exhaustive
@GENERATORS
def test_an_external_project_is_rebuilt_though_its_stamps_say_otherwise(native, generator):
    lists = """
        include(ExternalProject)
        ExternalProject_Add(kit SOURCE_DIR ${CMAKE_SOURCE_DIR}/kit BINARY_DIR kit INSTALL_COMMAND "")
        add_dependencies(unit kit)
        target_link_directories(unit PRIVATE ${CMAKE_BINARY_DIR}/kit)
        target_link_libraries(unit -lkit)
    """
    files = {
        "kit/CMakeLists.txt": f"{CMAKE_HEAD}add_compile_definitions(V=0)\nadd_library(kit kit.c)",
        "kit/kit.c": "int kit(void) { return V + 0; }",
        "second/a.h": "int kit(void);\n#define A kit()",
    }
    built = cmake(native, generator, lists, **files)
    assert built.break_and_restore("kit/kit.c", "0", "1") == []
    assert built.break_and_restore("kit/CMakeLists.txt", "V=0", "V=1") == []


@pytest.mark.exhaustive
@GENERATORS
def test_cmakes_cache_and_leftovers_are_as_in_a_new_folder(native, generator):
    lists = """
        find_path(KIT kit.h PATHS ${CMAKE_SOURCE_DIR}/first ${CMAKE_SOURCE_DIR}/second NO_DEFAULT_PATH)
        if(KIT MATCHES first)
          message(FATAL_ERROR found)
        endif()
        option(MORE "more (much)" ON )
        if(MORE)
          add_executable(more src/main.c src/other.c)
          target_include_directories(more PRIVATE second)
          add_subdirectory(sub)
        endif()
    """
    files = {"kit.cmake": "set(CMAKE_C_FLAGS_INIT -DBAD=0)", "second/kit.h": "", "sub/CMakeLists.txt": ""}
    built = cmake(native, generator, lists, "CMAKE_TOOLCHAIN_FILE: kit.cmake", **files)
    native.edit_in_secret("CMakeLists.txt", "ON )", "OFF)")
    assert built.run() == ("passed", [])
    assert not list(native.root.glob("build/b/more")) + list(native.root.glob("build/b/sub/*.cmake"))
    assert built.break_and_restore("kit.cmake", "0", "1") == ["main.c", "other.c"]
    native.write("first/kit.h", "")
    assert built.run()[0] == "blocked"


@pytest.mark.slow
def test_with_nothing_changed_no_program_is_started(native, monkeypatch):
    built = cmake(
        native, "Unix Makefiles", "add_executable(second src/main.c src/other.c)\ninclude_directories(second)"
    )
    native.write(
        "suites/more.yaml",
        "{suite: t, kind: command, cases: {x: {needs: ['b:unit'], run: 'true', inputs: []}}}",
    )
    native.run("t")
    monkeypatch.setattr(pool.Pool, "_execute", lambda *_: 1 / 0)
    assert (built.run("s"), native.run("t").status, native.run().status) == (("passed", []), 0, 0)


def test_a_product_that_a_person_has_edited_is_not_removed(native):
    built = script(
        native, "make", Makefile=MAKEFILE + "build/main.o: first/a.h\nfirst/a.h:\n\tcp second/a.h $@\n"
    )
    native.write("first/a.h", "#define A 0 /* mine */")
    native.write("Makefile", "").write_text(MAKEFILE)
    assert built.run()[0] == "passed"
    assert "mine" in (native.root / "first/a.h").read_text()


def test_a_build_that_is_interrupted_leaves_no_half_product(native, wait_until):
    rules = (
        "build/main.o: first/a.h\nfirst/a.h:\n\t(echo '#define A 0'; cat ../go || sleep 60; cat tail) >$@\n"
    )
    built = Built(native, "{run: make, cache: true}", Makefile=MAKEFILE + rules, tail="#error late")
    process = native.start("harness", "run", stdout=subprocess.DEVNULL)
    wait_until(lambda: (path := native.root / "first/a.h").exists() and path.stat().st_size)
    process.kill()
    process.wait()
    native.write("../go", "")
    assert built.run()[0] == "blocked"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("making", "kept"),
    [
        ("mv mine.txt mine.bak", "mine.bak"),
        ("mkdir -p kit/.git; echo >kit/a.c", "kit/a.c"),
        ("echo >../outside", "../outside"),
    ],
)
def test_these_stay_when_their_step_is_out_of_date(native, making, kept):
    built = script(native, f"{making}; make", Makefile=MAKEFILE, **{"mine.txt": "mine"})
    native.write("build.sh", "make")
    assert built.run()[0] == "passed"
    assert (native.root / kept).exists()


def test_a_dry_run_runs_no_recipe_and_still_expands_shell_functions(native):
    rules = """
CFLAGS = $(shell echo -O0)
build/main.o: first/a.h
first/a.h:
\t$(MAKE) -s header >$@
\t+echo >>../runs
header:
\t@cat second/a.h
"""
    built = script(native, "make", Makefile=MAKEFILE + rules)
    native.write("src/third.c", "")
    assert built.run() == ("passed", ["third.c"])
    assert (native.root / "../runs").read_text() == "\n"


@pytest.mark.slow
@pytest.mark.parametrize("home", [".", ".."])
def test_a_project_may_lie_in_the_home_directory(native, monkeypatch, home):
    monkeypatch.setenv("HOME", os.path.normpath(native.root / home))
    assert cmake(native, "Ninja").break_and_restore("second/a.h", "0", "1") == ["main.c"]
