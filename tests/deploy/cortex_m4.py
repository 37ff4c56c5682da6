"""Building an exported folder for a Cortex-M4F, and running it in QEMU."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

PROGRAMS = ("arm-none-eabi-gcc", "arm-none-eabi-size", "qemu-system-arm")
_GCC = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "-I."]
_HERE = Path(__file__).resolve().parent


class Footprint(NamedTuple):
    flash: int
    static: int
    interface: int
    """The state, the inputs and the outputs, which the caller holds."""
    stack: int

    @property
    def ram(self):
        return self.static + self.interface + self.stack


def missing_programs():
    return [name for name in PROGRAMS if not shutil.which(name)]


def run_on_target(folder, sources, options):
    """What the program prints. It has to end with status 0."""
    link = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm", "-o", "program.elf"]
    _run([*_GCC, *options, *sources, _HERE / "cortex_m4_start.c", *link], folder)
    machine = ["-M", "mps2-an386", "-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none"]
    return _run(["qemu-system-arm", *machine, "-semihosting", "-kernel", "program.elf"], folder)


def footprint(folder, options):
    """Bytes of a frozen controller, with all that it takes from the C library."""
    link = ["-nostartfiles", "-Wl,--entry=xilrl_step", "-lm", "-o", "alone.elf"]
    _run([*_GCC, "-std=c99", *options, "xilrl_block.c", *link], folder)
    text, data, bss = map(int, _run(["arm-none-eabi-size", "alone.elf"], folder).splitlines()[1].split()[:3])
    interface, stack = run_on_target(
        folder, ["xilrl_block.c", _HERE / "cortex_m4_stack.c"], ["-std=c99", *options]
    ).split()
    return Footprint(text + data, data + bss, int(interface), int(stack))


def _run(command, folder):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
