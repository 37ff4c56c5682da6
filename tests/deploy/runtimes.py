"""Each export in the runtime that a user would give it to: `step(measured)` gives the actions and a fault."""

import ctypes
import re
from functools import cache

import numpy as np
import pytest

from xilrl.deploy.compiler import build_library, find_compiler
from xilrl.deploy.export import export_policy
from xilrl.deploy.precision import state_size
from xilrl.policies.controller import act, plan_controller, plan_decisions

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wconversion", "-Wshadow", "-Wdouble-promotion"]


@cache
def need_compiler():
    return find_compiler() or pytest.skip("there is no C compiler")


class FrozenC:
    def __init__(self, policy, folder):
        need_compiler()
        files = export_policy(policy, "c", folder)
        sources = {path.name: path.read_bytes() for path in files if path.name != "xilrl_selftest.c"}
        build_library(sources, folder / "frozen.so", STRICT)
        self.folder, self.library = folder, ctypes.CDLL(str(folder / "frozen.so"))
        size = re.search(r"XILRL_STATE_SIZE (\d+)", (folder / "xilrl_policy.h").read_text())[1]
        self.state = np.zeros(int(size), np.float32)
        self.measured = np.zeros(len(policy.signature.measured), np.float32)
        self.action = np.zeros(len(policy.signature.actions), np.float32)
        self.pointers = [ctypes.c_void_p(array.ctypes.data) for array in (self.state, self.measured, self.action)]

    def reset(self):
        self.library.xilrl_reset(self.pointers[0])

    def take_over(self, present):
        self.action[:] = present
        self.library.xilrl_take_over(self.pointers[0], self.pointers[2])

    def step(self, measured):
        self.measured[:] = measured
        flags = self.library.xilrl_step(*self.pointers)
        return self.action.astype(float), flags


class Fmu:
    def __init__(self, policy, folder):
        need_compiler()
        fmpy = pytest.importorskip("fmpy")
        (self.path,) = export_policy(policy, "fmu", folder)
        self.description = fmpy.read_model_description(self.path)
        self.fmu = fmpy.instantiate_fmu(fmpy.extract(self.path, folder / "unpacked"), self.description)
        inputs, self.outputs = (
            [v.valueReference for v in self.description.modelVariables if (v.causality, v.type) == (side, "Real")]
            for side in ("input", "output")
        )
        self.inputs, self.present = inputs[: len(policy.signature.measured)], inputs[len(policy.signature.measured) :]
        self.sample_time = policy.signature.sample_time_s

    def reset(self, start=0.0):
        self.fmu.reset()
        self.fmu.setupExperiment(startTime=start)
        self.fmu.enterInitializationMode()
        self.fmu.exitInitializationMode()
        self.time = start

    def take_over(self, present):
        self.fmu.setReal(self.present, [float(present[place - self.outputs[-1] - 1]) for place in self.present])
        self.fmu.setBoolean([0], [True])

    def step(self, measured, samples=1.0):
        self.fmu.setReal(self.inputs, [float(value) for value in measured])
        self.fmu.doStep(self.time, samples * self.sample_time)
        self.fmu.setBoolean([0], [False])
        self.time += samples * self.sample_time
        return np.array(self.fmu.getReal(self.outputs)), self.fmu.getInteger([0])[0]


class GraphRuntime:
    def __init__(self, policy, folder):
        pytest.importorskip({"onnx": "onnx", "tflite": "ai_edge_litert"}[self.format])
        self.path, _ = export_policy(policy, self.format, folder)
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
