"""After any run of edits to a Make or CMake project that declares nothing, the build is what a clean one is.

The program prints a number from each source of truth. A model says what it must print after every step, and
every few steps the plain tools build a copy from nothing, which checks the model and the set of programs.
"""

import os
import random
import shutil
import subprocess
from collections import Counter

import pytest

from tests.harness.native import CMAKE_HEAD
from tests.kernels.programs import needs_programs

SEED = os.environ.get("RANDOM_CHANGES_SEED", "1")
STEPS = int(os.environ.get("RANDOM_BUILDS_STEPS", "10"))
STEPS_BETWEEN_CLEAN_BUILDS = 10

MAIN = r"""
#include <stdio.h>
#include "header.h"
#include "made.h"
#include "copied.h"
#if __has_include("optional.h")
#define OPTIONAL 1
#else
#define OPTIONAL 0
#endif
__asm__(".section .rodata\nblob: .incbin \"blob.bin\"\n.text");
extern const char blob[];
int vendor(void), extras;
int main(void) {
  printf("header=%d made=%d copied=%d optional=%d blob=%c vendor=%d flag=%d compiler=%d extras=%d data=%c\n",
         HEADER, MADE, COPIED, OPTIONAL, blob[0], vendor(), FLAG, COMPILER, extras,
         fgetc(fopen("data", "r")));
}
"""
EXTRA = "extern int extras;\n__attribute__((constructor)) static void add(void) {{ extras += {}; }}\n"
MAKEFILE = """\
OBJECTS := $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))
all: build/program {spare}
build/program build/spare: $(OBJECTS)
\t./cc -o $@ $(OBJECTS) -Lvendor -lvendor
build/%.o: src/%.c | build/made.h
\t./cc -DFLAG=$(FLAG) -Ifirst -Isecond -Ibuild -c $< -o $@
build/made.h:
\tmkdir -p build
\tcp copied.h build
\tcat made.in >$@
"""
LISTS = (
    CMAKE_HEAD
    + """\
file(COPY copied.h DESTINATION .)
file(STRINGS flag FLAG)
file(GLOB sources src/*.c)
add_custom_command(OUTPUT made.h COMMAND cp ${{CMAKE_SOURCE_DIR}}/made.in made.h)
add_library(objects OBJECT ${{sources}} made.h)
target_compile_options(objects PRIVATE -DFLAG=${{FLAG}} -Wa,-I${{CMAKE_SOURCE_DIR}})
target_include_directories(objects PRIVATE first second ${{CMAKE_BINARY_DIR}})
link_directories(vendor)
foreach(name program {spare})
  add_executable(${{name}} $<TARGET_OBJECTS:objects>)
  target_link_libraries(${{name}} vendor)
endforeach()
"""
)
SCRIPT = "make -s -j2 FLAG=$(cat flag)"
# Each file holds one digit.
VALUES = {
    "header": ("second/header.h", "#define HEADER {}\n"),
    "made": ("made.in", "#define MADE {}\n"),
    "copied": ("copied.h", "#define COPIED {}\n"),
    "blob": ("blob.bin", "{}"),
    "flag": ("flag", "{}"),
    "compiler": ("cc", '#!/bin/sh\nexec cc -DCOMPILER={} "$@"\n'),
    "data": ("data", "{}"),
}
CHANGES = [
    *["edit"] * 5,
    *["add_or_remove_a_source"] * 2,
    "hide_the_header",
    "add_or_remove_the_optional_header",
    "replace_the_library",
    "add_or_remove_a_target",
    "break_for_one_run",
    "damage_a_product",
    "build_by_hand",
    "lose_the_record",
    "add_an_unrelated_file",
]


class Project:
    """A project under random edits, with a model of what its program must print."""

    def __init__(self, project, tool):
        self.project, self.root, self.tool = project, project.root, tool
        self.values, self.extras = dict.fromkeys([*VALUES, "vendor"], 0), {}
        self.hiding, self.has_optional, self.has_spare = None, False, False
        draw = random.Random(0)
        for name, text in {"src/main.c": MAIN, "first/keep": "", "build.sh": SCRIPT}.items():
            project.write(name, text)
        for name, template in VALUES.values():
            project.write(name, template.format(0), executable=name == "cc")
        self.replace_the_library(draw)
        self.write_the_rules(draw)
        build = (
            "run: sh build.sh, cache: true"
            if tool == "make"
            else f"cmake: {{generator: {tool}, build: build/b}}"
        )
        self.build_dir = "build" if tool == "make" else "build/b"
        case = f"it: {{needs: [b], cache: true, run: {self.build_dir}/program}}"
        project.cases(case, f"builds: {{b: {{{build}, env: {{CC: '${{{{ root }}}}/cc'}}}}}}")

    def write(self, name, text, draw):
        """Write a file, which half of the time keeps its old mtime or gets a very old one."""
        path = self.root / name
        before = path.stat().st_mtime_ns if path.exists() else 10**18
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        if draw.random() < 0.5:
            os.utime(path, ns=(before, before))

    def write_the_rules(self, draw):
        if self.tool == "make":
            self.write("Makefile", MAKEFILE.format(spare="build/spare" * self.has_spare), draw)
        else:
            self.write("CMakeLists.txt", LISTS.format(spare="spare" * self.has_spare), draw)

    def expected(self):
        values = self.values | {"optional": int(self.has_optional), "extras": sum(self.extras.values())}
        return {name: str(value) for name, value in (values | (self.hiding or {})).items()}

    def check(self):
        report = self.project.run()
        assert report.status == 0, report.output
        assert printed(self.project.log("it")) == self.expected(), "the build is wrong"
        assert self.project.harness("why").output == "build:b: up to date\ns:it: up to date\n"
        return report

    def check_against_a_clean_build(self, clean):
        shutil.copytree(self.root, clean.root, ignore=shutil.ignore_patterns("build"), dirs_exist_ok=True)
        self.build_plainly(clean.root)
        output = subprocess.check_output([f"{self.build_dir}/program"], cwd=clean.root, text=True)
        assert printed(output) == self.expected(), "the model is wrong"
        shutil.rmtree(clean.root)

    def build_plainly(self, root):
        cmake = f"CC=$PWD/cc cmake -G '{self.tool}' -B build/b && cmake --build build/b"
        subprocess.run(
            SCRIPT if self.tool == "make" else cmake, shell=True, cwd=root, capture_output=True, check=True
        )

    def edit(self, draw):
        name = draw.choice([*VALUES, *self.extras])
        if name in self.extras:
            self.extras[name] = draw.randrange(10)
            self.write(f"src/{name}.c", EXTRA.format(self.extras[name]), draw)
        else:
            self.values[name] = (self.values[name] + draw.randrange(1, 10)) % 10
            self.write(VALUES[name][0], VALUES[name][1].format(self.values[name]), draw)

    def add_or_remove_a_source(self, draw):
        name = draw.choice("abc")
        if self.extras.pop(name, None) is None:
            self.extras[name] = draw.randrange(1, 10)
            self.write(f"src/{name}.c", EXTRA.format(self.extras[name]), draw)
        else:
            (self.root / f"src/{name}.c").unlink()

    def hide_the_header(self, draw):
        self.hiding = None if self.hiding else {"header": draw.randrange(10, 20)}
        self.toggle("first/header.h", self.hiding and f"#define HEADER {self.hiding['header']}\n", draw)

    def add_or_remove_the_optional_header(self, draw):
        self.has_optional = not self.has_optional
        self.toggle("second/optional.h", "\n" * self.has_optional, draw)

    def toggle(self, name, text, draw):
        self.write(name, text, draw) if text else (self.root / name).unlink()

    def replace_the_library(self, draw):
        self.values["vendor"] = draw.randrange(10)
        source = f"int vendor(void) {{ return {self.values['vendor']}; }}"
        script = "cc -xc -c - -o ../v.o && rm -f ../v.a && ar rcs ../v.a ../v.o && mkdir -p vendor"
        subprocess.run(script, shell=True, input=source, text=True, cwd=self.root, check=True)
        self.write("vendor/libvendor.a", (self.root.parent / "v.a").read_bytes(), draw)

    def add_or_remove_a_target(self, draw):
        """Toggle a spare target. Its program must be removed with it only if the harness made that."""
        spare = self.root / self.build_dir / "spare"
        is_ours = not self.has_spare or self.spare_is_ours
        self.has_spare = self.spare_is_ours = not self.has_spare
        self.write_the_rules(draw)
        self.check()
        assert spare.exists() == self.has_spare or not is_ours
        if not self.has_spare:
            spare.unlink(missing_ok=True)

    def break_for_one_run(self, draw):
        name = draw.choice(["src/main.c", "made.in", "copied.h"])
        text = (self.root / name).read_text()
        self.write(name, "#error broken\n", draw)
        assert self.project.run().verdicts == {"it": "blocked"}
        self.edit(draw)
        if (self.root / name).read_text() == "#error broken\n":
            self.write(name, text, draw)

    def damage_a_product(self, draw):
        build_dir = self.root / self.build_dir
        path = draw.choice([build_dir / "program", build_dir / "made.h", *sorted(build_dir.rglob("main*.o"))])
        path.unlink() if draw.random() < 0.5 else self.write(path, "junk", draw)

    def build_by_hand(self, draw):
        """Build outside the harness, with other flags, whose effect must not last."""
        compiler = (self.root / "cc").read_text()
        self.write("cc", VALUES["compiler"][1].format(99), draw)
        for path in (self.root / self.build_dir).rglob("main*.o"):
            path.unlink()
        self.build_plainly(self.root)
        self.write("cc", compiler, draw)
        self.spare_is_ours = False

    def lose_the_record(self, draw):
        shutil.rmtree(self.root / "build/harness")
        (self.root / "build/b/CMakeFiles/harness.state").unlink(missing_ok=True)
        self.spare_is_ours = False
        self.edit(draw)

    def add_an_unrelated_file(self, draw):
        self.write(f"{draw.choice(['.', 'src', 'second'])}/notes{draw.randrange(5)}.txt", "", draw)
        assert self.check().ran == set()


def printed(output):
    return dict(word.split("=") for word in output.split())


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["make", "Unix Makefiles", "Ninja"])
def test_an_incremental_build_gives_what_a_clean_one_does(make_project, tool):
    needs_programs("cmake", "make", "ninja", "cc")
    project, tally = Project(make_project("random"), tool), Counter()
    project.check()
    for step in range(1, STEPS + 1):
        draw = random.Random(f"{SEED} {tool} {step}")
        tally[change := draw.choice(CHANGES)] += 1
        print(step, change)
        getattr(project, change)(draw)
        project.check()
        if not step % STEPS_BETWEEN_CLEAN_BUILDS:
            project.check_against_a_clean_build(make_project("clean"))
    print(dict(tally))
