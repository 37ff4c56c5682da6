"""A rig for any signature, in this process and on a made-up clock, with the compiled block and watchdog.

Its signals come from a function, and it logs every command that reaches its actuators.
"""

import math

import numpy as np
import tomli_w

from xilrl import LinkError, Reading, Rig, Variable, XilrlError
from xilrl.deploy.compiled_block import CompiledBlock
from xilrl.deploy.watchdog import CompiledWatchdog, Control, Enable
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.preflight import check_rig
from xilrl.minion.rigs.probe import blank_policy
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.wired_bridge import WiredBridge

HIDDEN = [6]
TICKS = 4


class ToyRig(Rig):
    def __init__(self, folder, signature, policy_on, start, sense, actions=None, resolution=0.0, **tables):
        """`sense(sample, actuators)` gives the observations. `actions` has each one's keys for the rig file.

        The block is built for `signature`, and the rig file knows only the plant's part of that.
        """
        self.run, signature = signature, signature.of_plant
        self.signature, self.sense, self.resolution = signature, sense, resolution
        self.reference = lambda measured: self.start
        self.shows_present, self.age_s = True, {}
        self.start, self.actuators = np.array(start, float), np.array(start, float)
        self.moves = []
        """From and to, for each command that was applied."""
        self.mishaps, self.dead_until, self.time_s, self._ticks = {}, 0.0, 0.0, 0
        self.own_controller = lambda actuators: actuators
        self.clock = Clock(lambda: self.time_s, self.sleep)
        self._watchdog = CompiledWatchdog(signature.sample_time_s, folder / "build")
        self.block = CompiledBlock(blank_policy(self.run, HIDDEN), folder / "build") if policy_on == "target" else None
        self.values = dict.fromkeys(["counter", "control", "enable", "alive", "request", "ready", "code", "clear"], 0)
        self.values |= {f"term {term.name}": 0.0 for term in signature.plant_rewards}
        self.values |= {f"command {action.name}": 0.0 for action in signature.actions}
        self._sample()
        self.path = folder / "rig.toml"
        tree = self._rig_file(policy_on, actions or {})
        for table, entries in tables.items():
            for key, value in entries.items():
                tree[table][key] = tree[table].get(key, {}) | value if isinstance(value, dict) else value
        self.path.write_text(tomli_w.dumps(tree))

    def _rig_file(self, policy_on, actions):
        def channel(variable, signal):
            return {"variable": variable, "unit": signal.unit, "low": -1e9, "high": 1e9}

        def actuator(a):
            usual = {"readback": f"present {a.name}", "response": signature.measured[0].name, "probe": 1.0}
            usual |= {"low": a.low, "high": a.high, "fallback": a.rest}
            usual |= {"reference": f"reference {a.name}"} if self.run.is_residual else {}
            return channel(f"command {a.name}", a) | usual | actions.get(a.name, {})

        signature = self.signature
        return {
            "name": "toy",
            "policy_on": policy_on,
            "driver": "xcp",
            "signature": signature.model_dump(mode="json", exclude_none=True),
            "handshake": {key: key for key in ("counter", "control", "enable", "alive")},
            "scenario": {"request": "request", "ready": "ready"},
            "trouble_codes": {"code": "code", "clear": "clear", "harmless": [1]},
            "block": {"hidden": HIDDEN},
            "safety": {"state_folder": str(self.path.parent)},
            "observations": {signal.name: channel(signal.name, signal) for signal in signature.measured},
            "rewards": {term.name: channel(f"term {term.name}", term) for term in signature.plant_rewards},
            "actions": {
                a.name: {key: value for key, value in actuator(a).items() if value is not None}
                for a in signature.actions
            },
        }

    def bridge(self, approved=True, **options):
        file = RigFile.read(self.path)
        if approved:
            Logbook(file).note_check(passed=True)
        return WiredBridge(file, self.run, trained=True, clock=self.clock, connect=lambda _: self, **options)

    def check(self):
        findings = check_rig(RigFile.read(self.path), actuate=True, clock=self.clock, connect=lambda _: self)
        return {finding.subject: finding for finding in findings}

    def sleep(self, seconds):
        self.time_s += max(seconds, 1e-9)
        tick_s = self.signature.sample_time_s / TICKS
        while (self._ticks + 1) * tick_s <= self.time_s:
            self._ticks += 1
            self._watch(tick_s)
            if self._ticks % TICKS == 0:
                self._sample()

    def _watch(self, elapsed_s):
        v = self.values
        v["control"] = self._watchdog.step(elapsed_s, int(v["enable"]), int(v["alive"]), bool(v["code"]))

    def _apply(self, command):
        self.moves.append((self.actuators, np.array(command, float)))
        self.actuators = self.moves[-1][1]

    def _sample(self):
        v, signature = self.values, self.signature
        v["counter"] += 1
        if v["ready"] != v["request"]:
            v["ready"], self.actuators = v["request"], self.start
        if mishap := self.mishaps.pop(len(self.moves), None):
            mishap(self)
        measured = self.sense(v["counter"], self.actuators)
        v |= dict(zip((signal.name for signal in signature.measured), measured, strict=True))
        references = self.reference(measured)
        v |= {f"reference {a.name}": value for a, value in zip(signature.actions, references, strict=True)}
        flags = 1
        if self.block:
            if self.shows_present:
                self.block.variables["present"] = self.actuators
            inputs = [*measured, *references] if self.run.is_residual else measured
            action, flags = self.block.step(inputs, np.zeros(len(signature.plant_rewards)))
        if v["control"] == Control.ENGAGED and v["enable"] == Enable.FROM_BLOCK and not flags:
            self._apply(action)
        elif v["control"] != Control.ENGAGED or v["enable"] == Enable.FROM_BLOCK:
            self.actuators = self.own_controller(self.actuators)
        v |= {f"present {a.name}": value for a, value in zip(signature.actions, self.actuators, strict=True)}

    def _member(self, name):
        """A live view of a member of the block."""
        dtype, offset = self.block.variables.dtype.fields[name.removeprefix("xilrl.")]
        return self.block.memory[offset : offset + dtype.itemsize].view(dtype.base)

    def _reach(self):
        if self.time_s < self.dead_until:
            self.sleep(self.signature.sample_time_s)
            raise LinkError("the toy rig does not answer")

    def describe(self, name):
        if name.startswith("xilrl."):
            return Variable(True, size=len(self._member(name)))
        if name not in self.values:
            raise XilrlError(f"there is no {name}")
        return Variable(True, resolution=self.resolution * name.startswith("command"), offset=0.3 * self.resolution)

    def read(self, names):
        self._reach()
        values = [self.values[name] if name in self.values else self._member(name)[0] for name in names]
        return Reading(np.array(values, float), max(self.age_s.get(name, 0.0) for name in names))

    def write(self, values):
        self._reach()
        for name, value in values.items():
            assert math.isfinite(value)
            if (variable := name in self.values and self.describe(name)) and variable.resolution:
                value = variable.offset + variable.resolution * round((value - variable.offset) / variable.resolution)
            if variable:
                self.values[name] = value
            else:
                self._member(name)[0] = value
        v = self.values
        v["code"] *= v["code"] != v["clear"]
        self._watch(0.0)
        if "alive" in values and v["control"] == Control.ENGAGED and v["enable"] == Enable.FROM_PC:
            self._apply([v[f"command {action.name}"] for action in self.signature.actions])

    def read_array(self, name, first, count):
        self._reach()
        return self._member(name)[first : first + count].astype(float)

    def write_array(self, name, values):
        self._reach()
        self._member(name)[: len(values)] = values

    def close(self):
        pass
