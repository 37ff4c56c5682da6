"""Each export in the runtime that a user would give it to: `step(measured)` gives the actions and a fault."""

import ctypes
import re
import shlex
import subprocess
from functools import cache

import numpy as np
import pytest

from tests.deploy.hosted_fmu import HostedFmu
from xilrl.deploy.compiler import build_library, find_compiler
from xilrl.deploy.export import export_policy
from xilrl.deploy.precision import state_size
from xilrl.policies.controller import act, plan_controller, plan_decisions

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wconversion", "-Wshadow", "-Wdouble-promotion"]


@cache
def need_compiler():
    return find_compiler() or pytest.skip("there is no C compiler")


def compile_c(folder, sources, options=(), compiler=None):
    """Into `program`. Returns what the compiler complains of, or None."""
    command = [*(compiler or need_compiler()), *STRICT, *options, *sources, "-lm", "-o", "program"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return built.stderr if built.returncode else None


def run_c(folder, sources, options=(), compiler=None):
    assert (complaint := compile_c(folder, sources, options, compiler)) is None, complaint
    return subprocess.run([folder / "program"], capture_output=True, text=True)


class FrozenC:
    def __init__(self, policy, folder, **details):
        need_compiler()
        files, prefix = export_policy(policy, "c", folder, **details), details.get("name", "xilrl")
        sources = {path.name: path.read_bytes() for path in files if "selftest" not in path.name}
        build_library(sources, folder / "frozen.so", STRICT)
        self.folder, self.library = folder, ctypes.CDLL(str(folder / "frozen.so"))
        self._reset, self._take_over, self._step = (
            self.library[f"{prefix}_{function}"] for function in ("reset", "take_over", "step")
        )
        self.state = np.zeros(int(re.search(rb"_STATE_SIZE (\d+)", b"".join(sources.values()))[1]), np.float32)
        self.measured = np.zeros(len(policy.signature.measured), np.float32)
        self.action = np.zeros(len(policy.signature.actions), np.float32)
        self.pointers = [ctypes.c_void_p(array.ctypes.data) for array in (self.state, self.measured, self.action)]

    def reset(self):
        self._reset(self.pointers[0])

    def take_over(self, present):
        self.action[:] = present
        self._take_over(self.pointers[0], self.pointers[2])

    def step(self, measured):
        self.measured[:] = measured
        flags = self._step(*self.pointers)
        return self.action.astype(float), flags


def export_fmu(policy, folder, **details):
    """With a binary from this machine's compiler alone, which saves a second."""
    compiler, binaries = need_compiler(), pytest.importorskip("xilrl.deploy.fmu_binaries", exc_type=ImportError)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", shlex.join(compiler))
        patch.setattr(binaries, "CROSS_COMPILED", ())
        return export_policy(policy, "fmu", folder, **details)[0]


class Fmu(HostedFmu):
    version = 2

    def __init__(self, policy, folder, **details):
        super().__init__(export_fmu(policy, folder, fmi=self.version, **details), folder / "unpacked")
        names = {side: [n for n, v in self.variables.items() if v.causality == side] for side in ("input", "output")}
        self.inputs, (*self.outputs, self.flags) = names["input"][: len(policy.signature.measured)], names["output"]
        self.sample_time = policy.signature.sample_time_s

    def take_over(self, present):
        for name, value in zip(self.outputs, present, strict=True):
            self._offer(f"{name}_present", value)
        self._offer("take_over", True)

    def step(self, measured, samples=1.0):
        self.set(dict(zip(self.inputs, measured, strict=True)))
        self.advance(samples * self.sample_time)
        self._offer("take_over", False)
        return np.array(self.get(self.outputs)), self.get([self.flags])[0]

    def _offer(self, name, value):
        if name in self.variables:
            self.set({name: value})


class Fmu3(Fmu):
    version = 3


class GraphRuntime:
    def __init__(self, policy, folder, **details):
        pytest.importorskip({"onnx": "onnx", "tflite": "ai_edge_litert"}[self.format])
        self.path, _ = export_policy(policy, self.format, folder, **details)
        self.state = np.zeros((1, state_size(policy.signature)), np.float32)
        self.open()

    def reset(self):
        self.state = np.zeros_like(self.state)

    def take_over(self, present):
        self.reset()
        self.state[0, : 1 + len(present)] = [-1, *present]

    def step(self, measured):
        action, self.state, fault = self.run(np.array([measured], np.float32))
        return action[0].astype(float), fault.item()


class OnnxRuntime(GraphRuntime):
    format = "onnx"

    def open(self):
        onnxruntime = pytest.importorskip("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])

    def run(self, measured):
        return self.session.run(["action", "next_state", "fault"], {"measured": measured, "state": self.state})


class TfliteMicro(GraphRuntime):
    format = "tflite"

    def open(self):
        runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
        self.interpreter = runtime.Interpreter.from_file(str(self.path))

    def run(self, measured):
        self.interpreter.set_input(measured, 0)
        self.interpreter.set_input(self.state, 1)
        self.interpreter.invoke()
        return [self.interpreter.get_output(index).copy() for index in range(3)]


class LiteRt(GraphRuntime):
    format = "tflite"

    def open(self):
        from ai_edge_litert.interpreter import Interpreter

        self.runner = Interpreter(str(self.path), num_threads=1).get_signature_runner()

    def run(self, measured):
        outputs = self.runner(measured=measured, state=self.state)
        return outputs["action"], outputs["next_state"], outputs["fault"]


RUNTIMES = [FrozenC, Fmu, OnnxRuntime, TfliteMicro, LiteRt]


def shadow(policy, measured, applied, noise=None, **start):
    """`replay` with the last actions taken from `applied`, so that their feedback amplifies no rounding."""
    controller = plan_controller(policy.signature, policy, **start)
    decisions = plan_decisions(policy, np.zeros(applied.shape) if noise is None else noise)
    for step, row in enumerate(np.array(measured, float)):
        act(controller, row, decisions, step)
        controller.action[:] = applied[step]
    return decisions


def assert_same_actions(policy, actions, expected):
    for action, errors in zip(policy.signature.actions, np.abs(actions - expected).T, strict=True):
        assert errors.max() <= (0 if action.discrete else 1e-5 * (action.high - action.low)), action.name


def run(runtime, rows):
    actions, faults = zip(*map(runtime.step, rows), strict=True)
    return np.array(actions), np.array(faults)
