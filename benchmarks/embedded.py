"""Flash, RAM and step time of the exported EGR controller, beside TensorFlow Lite Micro.

    python -m benchmarks.embedded

Sizes are for a Cortex-M4F, and times for this machine. Each time is the least of many short runs that take
turns, so other load on the machine meets all candidates alike.
"""

import ctypes
import platform
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tflite_micro.python.tflite_micro import runtime

from tests.deploy import cortex_m4
from tests.deploy.specimens import POLICIES
from tests.samples import inputs_for
from xilrl.deploy.compiler import build_library
from xilrl.deploy.export import render, write_files
from xilrl.deploy.graph import forward, step_graph
from xilrl.deploy.package import Package
from xilrl.deploy.tensors import Graph
from xilrl.deploy.tflite_model import encode_tflite
from xilrl.deploy.vectors import probing_inputs
from xilrl.policies.coverage import Coverage

POLICY = POLICIES["egr-ppo"]
PACKAGE = Package(POLICY, Coverage())
WITH_A2L = "-DXILRL_A2L=1"
SECONDS = 10
CALLS = 256

# Each step waits for the last one's action, as in a plant, so that the processor cannot overlap steps.
C_LOOP = b"""
#include "xilrl_block.h"

uint32_t run(const float *rows, int count)
{
    float state[XILRL_STATE_SIZE] = {0}, action[XILRL_ACTION_COUNT] = {0}, measured[XILRL_MEASURED_COUNT];
    uint32_t flags = 0;
    for (int step = 0; step < count; step++) {
        for (int i = 0; i < XILRL_MEASURED_COUNT; i++) measured[i] = *rows++ + 0.0f * action[0];
        flags |= xilrl_step(state, measured, action) & XILRL_FELL_BACK;
    }
    return flags;
}
"""

Timed = Callable[[], object]
"""Makes `CALLS` calls."""


def c_steps(files: list[Path], measured: np.ndarray, *options: str) -> Timed:
    sources = {path.name: path.read_bytes() for path in files if path.name != "xilrl_selftest.c"}
    library = files[0].with_name(f"timed{len(options)}.so")
    build_library(sources | {"loop.c": C_LOOP}, library, options)
    run, rows = ctypes.CDLL(str(library)).run, ctypes.c_void_p(measured.ctypes.data)
    if run(rows, CALLS):
        sys.exit("the controller fell back, so its time would mean nothing")
    return lambda: run(rows, CALLS)


def micro_steps(graph: Graph, *inputs: np.ndarray) -> Timed:
    interpreter = runtime.Interpreter.from_bytes(encode_tflite(graph, ""), arena_size=100_000)
    # The interpreter reuses the memory of its inputs, so they are set for every call.
    set_input, invoke = interpreter._interpreter.SetInputTensor, interpreter._interpreter.Invoke
    calls = [[(table[step : step + 1], index) for index, table in enumerate(inputs)] for step in range(CALLS)]

    def steps() -> None:
        for call in calls:
            for row, index in call:
                set_input(row, index)
            invoke()

    return steps


def without_work(*inputs: np.ndarray) -> Timed:
    """The same calls on a graph with no operation: what Python and the interpreter's frame cost."""
    graph = Graph()
    graph.outputs += [graph.input(f"input_{index}", table.shape[1]) for index, table in enumerate(inputs)]
    return micro_steps(graph, *inputs)


def least_microseconds(candidates: dict[str, Timed]) -> dict[str, float]:
    least = dict.fromkeys(candidates, float("inf"))
    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        for name, steps in candidates.items():
            started = time.perf_counter()
            steps()
            least[name] = min(least[name], (time.perf_counter() - started) / CALLS * 1e6)
    return least


def report_sizes(folder: Path) -> None:
    if missing := cortex_m4.missing_programs():
        print(f"No sizes: {', '.join(missing)} is not installed.")
        return
    for options in (["-Os"], ["-O2"], ["-Os", WITH_A2L], ["-O2", WITH_A2L]):
        size = cortex_m4.footprint(folder, options)
        print(
            f"Cortex-M4F {' '.join(options)}: flash {size.flash} B, RAM {size.ram} B "
            f"(stack {size.stack}, state and signals {size.interface}, static {size.static})"
        )


def report_times(files: list[Path]) -> None:
    measured = probing_inputs(POLICY.signature, CALLS)
    scaled = inputs_for(POLICY.signature, measured.astype(np.float64))
    network, whole = Graph(), step_graph(PACKAGE)
    network.output("means", forward(network, POLICY, network.input("scaled", scaled.shape[1])))
    states = np.zeros((CALLS, whole.inputs[1].width), np.float32)
    us = least_microseconds(
        {
            "c": c_steps(files, measured),
            "c with a2l": c_steps(files, measured, WITH_A2L),
            "network": micro_steps(network, scaled),
            "network calls": without_work(scaled),
            "whole": micro_steps(whole, measured, states),
            "whole calls": without_work(measured, states),
        }
    )
    print(f"C at -O2, whole step, {platform.machine()}: {us['c']:.3f} us, and {us['c with a2l']:.3f} us with its A2L")
    for name, title, graph in (("network", "network alone", network), ("whole", "whole step", whole)):
        calls = us[f"{name} calls"]
        print(
            f"TFLite Micro, {title}: {us[name] - calls:.3f} us after {calls:.3f} us of call overhead; "
            f"C takes {us['c'] / (us[name] - calls):.2f} of that, or {us['c with a2l'] / (us[name] - calls):.2f}; "
            f"model {len(encode_tflite(graph, ''))} B"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        exported = write_files(render(PACKAGE, "c"), Path(name))
        report_sizes(Path(name))
        report_times(exported)
