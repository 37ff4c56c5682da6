"""No MATLAB is here. Octave runs the scripts against recorders, and C calls the wrappers as the S-function would."""

import ctypes
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.deploy.random_policies import mixed_policy
from tests.deploy.runtimes import STRICT, assert_same_actions, need_compiler, shadow
from tests.deploy.slider_bench import SliderModel, fill_in
from tests.deploy.specimens import BARE, POLICIES, linear_policy
from tests.samples import job, random_policy
from tests.slider import Slider
from xilrl import Reading, Rig
from xilrl.deploy.compiler import build_library
from xilrl.deploy.export import export_policy
from xilrl.deploy.package import Package
from xilrl.deploy.vectors import expected_flags, probing_inputs
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.draft_block import draft_for_wrapped_block
from xilrl.minion.rigs.drivers.a2l_reader import A2l
from xilrl.minion.rigs.preflight import check_rig
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.wired_bridge import WiredBridge
from xilrl.minion.rollout import run_job
from xilrl.policies.coverage import Coverage

pytestmark = pytest.mark.skipif(not shutil.which("octave-cli"), reason="Octave is not installed")

SIMULINK = ["legacy_code", "bdIsLoaded", "new_system", "add_block", "set_param", "save_system", "open_system"]
EXTENSIONS = "Octave:language-extension"
RECORDER = "function result = {}(varargin)\n  disp(jsonencode([{{'{}'}}, varargin]));\n  result = {};\nend\n"


class SFunction:
    """Built from what the script hands to the Legacy Code Tool, and with the ports that its mask names."""

    def __init__(self, folder, name):
        need_compiler()
        (recorders := folder / "recorders").mkdir()
        for function in SIMULINK:
            result = "struct()" if function == "legacy_code" else "false"
            (recorders / f"{function}.m").write_text(RECORDER.format(function, function, result))
        # Octave then refuses its own additions to the syntax, as far as it has warnings for them.
        script = f"warning('error', '{EXTENSIONS}'); nargin('{name}_build'); warning('off', 'all'); {name}_build"
        octave = ["octave-cli", "--no-history", "--norc", "--path", recorders, "--path", folder, "--eval", script]
        printed = subprocess.run(octave, capture_output=True, text=True)
        assert printed.returncode == 0, printed.stderr
        calls = [json.loads(line) for line in printed.stdout.splitlines()]
        self.spec = next(call[2] for call in calls if call[:2] == ["legacy_code", "compile"])
        settings = next(call[2:] for call in calls if call[0] == "set_param")
        self.mask = dict(zip(settings[::2], settings[1::2], strict=True))
        self.inputs, self.outputs = (
            re.findall(rf"port_label\('{side}', \d+, '(\w+)'\);", self.mask["MaskDisplay"])
            for side in ("input", "output")
        )
        sources = {file: (folder / file).read_bytes() for file in self.spec["SourceFiles"]}
        build_library(
            sources | {"sfun.c": self._caller().encode()}, folder / "sfun.so", [*STRICT, "-Wl,--no-undefined"]
        )
        self.library = ctypes.CDLL(str(folder / "sfun.so"))
        self.library.start()

    def _caller(self):
        start, step = (self.spec[key].removeprefix("void ") for key in ("InitializeConditionsFcnSpec", "OutputFcnSpec"))
        work = "".join(f"static uint32_t work1[{size}];" for size in re.findall(r"uint32 work1\[(\d+)]", step))
        start, step = (re.sub(r"uint32 work1\[\d+]", "work1", call) for call in (start, step))
        step = re.sub(r"double y(\d+)\[1]", r"&y[\1 - 1]", re.sub(r"double u(\d+)", r"u[\1 - 1]", step))
        assert (step.count(" u[") + step.count("(u["), step.count("&y[")) == (len(self.inputs), len(self.outputs))
        return f"""#include <stdint.h>
            #include "{self.spec["HeaderFiles"][0]}"
            {work}
            void start(void) {{ {start}; }}
            void step(const double *u, double *y) {{ {step}; }}
        """

    def step(self, inputs):
        given, outputs = np.array([inputs[name] for name in self.inputs], float), np.zeros(len(self.outputs))
        self.library.step(*(ctypes.c_void_p(array.ctypes.data) for array in (given, outputs)))
        return dict(zip(self.outputs, outputs.tolist(), strict=True))


def test_the_frozen_block_has_named_ports_and_acts_as_python_does(tmp_path):
    policy = mixed_policy(0)
    signature, names = policy.signature, [action.name for action in policy.signature.actions]
    export_policy(policy, "simulink", tmp_path, name="egr", coverage=Coverage())
    block, measured = SFunction(tmp_path, "egr"), probing_inputs(signature, 64).astype(float)
    assert (block.outputs, block.spec["SampleTime"]) == ([*names, "flags"], [pytest.approx(signature.sample_time_s), 0])
    present = np.float32([action.high for action in signature.actions]).astype(float)
    others = {f"{name}_present": value for name, value in zip(names, present, strict=True)}
    for take_over in (0, 1):  # The first sample is one anyway.
        rows = [dict(zip((signal.name for signal in signature.measured), row, strict=True)) for row in measured]
        steps = [block.step(row | others | {"take_over": take_over * (row is rows[0])}) for row in rows]
        found = np.array([list(step.values()) for step in steps])
        assert_same_actions(policy, found[:, :-1], shadow(policy, measured, found[:, :-1], present=present).applied)
        assert found[:, -1].tolist() == expected_flags(Coverage().region(signature), measured).tolist()


def test_users_names_stay_text_in_the_script(tmp_path):
    signature = POLICIES["odd"].signature
    quoting = signature.observations[0].replace(name="it's'); error('x", unit="%'")
    policy = POLICIES["odd"].replace(signature=signature.replace(observations=[quoting, *signature.observations[1:]]))
    export_policy(policy, "simulink", tmp_path)
    assert "it's'); error('x [%']" in SFunction(tmp_path, "xilrl").mask["MaskDescription"]


def test_a_signal_that_is_named_like_a_variable_of_the_trainable_block_keeps_its_port(tmp_path):
    signature = BARE.replace(observations=[BARE.observations[0].replace(name="block.temperature")])
    export_policy(linear_policy(signature, [{"block.temperature": 1}]), "simulink", tmp_path)
    block = SFunction(tmp_path, "xilrl")
    assert block.inputs == ["block_temperature"]
    assert block.step({"block_temperature": 0.5})[block.outputs[0]] == pytest.approx(np.tanh(0.5))


class Target(Rig):
    """The running model's memory, as XCP shows it through the A2L, on a made-up clock."""

    def __init__(self, block, a2l):
        self._a2l, self._base = a2l, ctypes.addressof(ctypes.c_char.in_dll(block.library, "xilrl_rig"))
        self.model, self._tick_s = SliderModel(block.step), block.spec["SampleTime"][0]
        self._now = self._ticks = 0
        self.clock = Clock(lambda: self._now, self._sleep)

    def _sleep(self, seconds):
        self._now += max(seconds, 1e-9)
        while (self._ticks + 1) * self._tick_s <= self._now:
            self._ticks += 1
            self.model.advance()

    def _view(self, name):
        place = self._a2l.locate(name)
        return np.frombuffer(
            (ctypes.c_uint32 * place.variable.size).from_address(self._base + place.address), place.dtype
        )

    def describe(self, name):
        return self._a2l.locate(name).variable

    def read(self, names):
        return Reading(np.array([self._view(name)[0] for name in names], float))

    def write(self, values):
        for name, value in values.items():
            self.write_array(name, [value])

    def read_array(self, name, first, count):
        return self._view(name)[first : first + count].astype(float)

    def write_array(self, name, values):
        assert self.describe(name).writable
        self._view(name)[: len(values)] = values

    def close(self):
        pass


@pytest.mark.long
def test_the_trainable_block_passes_the_rig_check_and_drives_an_episode_with_its_rig_file(tmp_path):
    built, policy = random_policy(), random_policy(seed=1)
    export_policy(built, "simulink", tmp_path, trainable=True, coverage=Coverage())
    (path := tmp_path / "rig.toml").write_text(draft_for_wrapped_block(Package(built), as_fmu=False))
    file = RigFile.read(fill_in(path, host="127.0.0.1", port=1, a2l=["xilrl_block.a2l"]))
    rig = Target(SFunction(tmp_path, "xilrl"), A2l([tmp_path / "xilrl_block.a2l"]))
    findings = list(check_rig(file, actuate=True, clock=rig.clock, connect=lambda _: rig))
    assert [finding for finding in findings if not finding.passed] == []
    assert "takeover" in [finding.subject for finding in findings]

    validation, rig.model.applied = job(policy, purpose="validate", seed=4), []
    bridge = WiredBridge(file, policy.signature, trained=True, clock=rig.clock, connect=lambda _: rig)
    episode = bridge.run(validation)
    assert episode.applied == pytest.approx(run_job(Slider(), validation).applied, abs=1e-5)
    assert rig.model.applied == episode.applied[:, 0].tolist()

    rig.model.trouble_code, rig.model.applied = 7, []
    rig.write({"xilrl.rig.watchdog_enable": 2, "xilrl.rig.watchdog_alive": 999, "xilrl.episode_request": 999})
    rig.clock.sleep(0.3)
    assert (rig.read(["xilrl.rig.watchdog_state", "xilrl.phase"]).values.tolist(), rig.model.applied) == ([3, 3], [])
