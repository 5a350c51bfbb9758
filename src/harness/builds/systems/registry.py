"""Lists the build systems, by the key that selects each in a manifest's build."""

from harness.builds.systems.cmake import CMake
from harness.builds.systems.meson import Meson
from harness.builds.systems.system import BuildSystem
from harness.model import BUILD_PREFIX

BUILD_SYSTEMS: dict[str, BuildSystem] = {
    "cmake": CMake(),
    "meson": Meson(),
}


def build_system_for(kind: str) -> BuildSystem:
    """Return the build system of a configured build, whose kind is `build:` and that system's key."""
    return BUILD_SYSTEMS[kind.removeprefix(BUILD_PREFIX)]
