"""Writes small CMake projects, and programs that act as GoogleTest's do and compile in a blink."""

CMAKE_HEAD = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nenable_testing()\n"

# `int check(void)` decides the one test.
GTEST_MAIN = r"""
#include <stdio.h>
#include <string.h>
int check(void);
int main(int count, char **words) {
  if (!strcmp(words[count - 1], "--gtest_list_tests")) return !puts("A.\n  b");
  int ok = check();
  if (strncmp(words[count - 1], "--gtest_output=xml:", 19)) return !ok;
  FILE *report = fopen(words[count - 1] + 19, "w");
  fprintf(report, "<testsuites><testcase classname='A' name='b' status='run'>%s</testcase></testsuites>",
          ok ? "" : "<failure>wrong</failure>");
  return fclose(report) || !ok;
}
"""


def cmake_project(project, lists, cases, kind="gtest", build="", rest="", **files):
    """The build is `native`. A file's name has `_` for its dot."""
    project.write("CMakeLists.txt", CMAKE_HEAD + lists)
    for name, text in {"main_c": GTEST_MAIN, **files}.items():
        project.write(".".join(name.rsplit("_", 1)), text)
    project.cases(cases, f"builds:\n  native:\n    cmake: {{{build}}}\n{rest}", kind)


def gtest_cases(*names):
    return "".join(
        f"{name}: {{needs: ['native:{name}'], binary: '${{{{ builds.native.dir }}}}/{name}'}}\n"
        for name in names
    )


LIT_CONFIG = """
import lit.formats
config.name = "suite"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
"""
