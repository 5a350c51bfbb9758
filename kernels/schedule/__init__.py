"""From a fused group to a loop nest: Kernel, Schedule, the lowering and the chip passes."""
