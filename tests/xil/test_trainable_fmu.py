"""The RL block as an FMU: FMPy hosts it beside a plant, and a minion reaches it through the XIL stand-in."""

import numpy as np
import pytest

import xilrl
from tests.deploy.hosted_fmu import HostedFmu
from tests.deploy.slider_bench import SliderModel, fill_in
from tests.minion.rigs.bench import approve
from tests.samples import column, slider_config

ROOT = "Model Root/egr/"


class FmuHost:
    """As a vendor's tool, it keeps the parameters itself and sets them again before every step."""

    def __init__(self, fmu):
        self._fmu, self.step_s, self.slider = fmu, 0.05, SliderModel(self._tick)
        sides = {name: variables[0].causality for name, variables in fmu.elements.items()}
        self.paths = {ROOT + name: side == "parameter" for name, side in sides.items()}
        self._outputs = [name for name, side in sides.items() if side == "output" and not name.startswith("block.")]
        self._parameters = {name: self._get(name) for name, side in sides.items() if side == "parameter"}

    def read(self, path):
        name = path.removeprefix(ROOT)
        return self._parameters[name] if name in self._parameters else self._get(name)

    def write(self, path, values):
        parameter = self._parameters[path.removeprefix(ROOT)]
        parameter[...] = values.reshape(parameter.shape)

    def step(self):
        self.slider.advance()

    def _get(self, name):
        dtype = np.uint32 if self._fmu.elements[name][0].type == "UInt32" else float
        return np.array(self._fmu.get([name]), dtype).reshape(self._fmu.shapes[name])

    def _tick(self, inputs):
        self._fmu.set(inputs | {name: values.tolist() for name, values in self._parameters.items()})
        self._fmu.advance(self.step_s)
        return dict(zip(self._outputs, self._fmu.get(self._outputs), strict=True))


def test_an_agent_trains_through_it(xil, tmp_path):
    xilrl.train(slider_config(tmp_path, stop={"cycles": 2}), model := tmp_path / "model", minions=1)
    fmu, rig = xilrl.export(model, "fmu", tmp_path, name="egr", trainable=True)
    host = FmuHost(HostedFmu(fmu, tmp_path / "unpacked"))
    approve(fill_in(rig, **xil.serve(host)))

    tables = {"stage": "hil", "twin": {"enabled": False}, "stop": {"cycles": 2}, "episodes": {"steps": 10}}
    tables["algorithm"] = {"hidden": [8], "steps_per_cycle": 10, "minibatch": 10, "lr": 0.01, "critic_first_cycles": 0}
    tables |= {"validation": {"episodes": 1, "every": 2}, "fleet": {"max_failures": 20}}
    status = xilrl.train(slider_config(tmp_path, **tables), run := tmp_path / "run", rig=rig, parent=model)
    hashes = column(run, "policy_hash")
    assert (status.state, len(set(hashes))) == ("finished", 2)
    with xil.target.lock:
        assert "".join(f"{int(word):08x}" for word in host.read(f"{ROOT}block.policy_hash")) == hashes[-1]
    simulated = xilrl.evaluate(run, overrides={"stage": "mil"})
    assert status.progress.best.mean_return == pytest.approx(simulated.agent.mean_return, rel=1e-3)
    assert status.progress.reference.mean_return == pytest.approx(simulated.reference.mean_return, rel=1e-3)
