"""An FMI 2 or FMI 3 co-simulation FMU as a plant."""

import json
import math
import weakref
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xilrl.errors import XilrlError
from xilrl.plants.cycles.library import BUILT_IN_CYCLES, load_cycle
from xilrl.plants.fmu import pipe
from xilrl.plants.fmu.description import Value, read_description
from xilrl.plants.fmu.formulas import Total
from xilrl.plants.fmu.model import REAL_TYPES, Variable, read_model
from xilrl.plants.fmu.process import FmuProcess, WorkerLostError
from xilrl.plants.fmu.scenario import draw, sample_drive
from xilrl.plants.fmu.wiring import Wiring
from xilrl.plants.plant import Plant, Step, Values
from xilrl.protocol.episode import Ending
from xilrl.protocol.job import MAX_EPISODE_STEPS, Scenario
from xilrl.protocol.record import Floats

_DAY_S = 86_400


class FmuPlant(Plant):
    """No process starts before the first reset, so a master can read the signature on any platform."""

    def __init__(self, description: Path, /, **parameters: Any) -> None:
        self._folder = Path(description).absolute().parent
        self._description = found = read_description(Path(description))
        self._model = read_model(self._folder / found.fmu)
        self._wiring = wiring = Wiring(description, found, self._model, parameters)
        self.signature, self.episode_steps = wiring.signature, found.episode_steps
        if wiring.driven:
            cycle = found.default_cycle or BUILT_IN_CYCLES[0]
            self.default_cycle = cycle if cycle.lower() in BUILT_IN_CYCLES else str(self._folder / cycle)

        driven = [variable for variable, _, _ in wiring.driven]
        self._driven_inputs = [column for column, variable in enumerate(driven) if _in_fmu(variable)]
        # The FMU still holds the drive's last sample, and the policy must see the coming one.
        self._driven_places = [(wiring.read.index(v), c) for c, v in enumerate(driven) if v in wiring.read]
        self._output_places = [i for i, v in enumerate(wiring.read) if _in_fmu(v) and v not in driven]
        self._process: FmuProcess | None = None
        self._values = [0.0] * len(wiring.read)
        self._course = np.zeros((1, 0))
        self._steps, self._stop_s = 0, self._stop_time_s()
        self._totals: list[Total] = []
        self._over = "the plant has not been reset"

    def reset(self, scenario: Scenario) -> Values:
        wiring, random = self._wiring, np.random.default_rng(scenario.seed)
        start = {variable: draw(entry, variable, random) for entry, variable in wiring.drawn}
        start |= wiring.parameters
        for variable, entry in zip(wiring.actions, self._description.actions, strict=True):
            position = entry.readback if isinstance(entry.readback, float) else entry.rest
            start[variable] = position if variable.type in REAL_TYPES else round(position)
        if self.default_cycle:
            drive = scenario.drive or load_cycle(self.default_cycle)
            signals = [(signal, conversion) for _, signal, conversion in wiring.driven]
            self._course = sample_drive(drive, signals, self.signature.sample_time_s)
            start |= zip((variable for variable, _, _ in wiring.driven), self._course[0].tolist(), strict=True)
        self._steps = 0
        self._values = [float(start.get(variable, 0.0)) for variable in wiring.read]
        # A reset has no way to report a fault, so the first step reports it.
        self._over = self._initialise(json.dumps(self._plan(start)).encode())
        step_s = self.signature.sample_time_s
        self._totals = [Total(entry, compute, self._values, step_s) for entry, compute in wiring.metrics]
        return [self._values[place] for place in wiring.observations]

    def step(self, action: Floats) -> Step:
        if self._over or self._process is None:
            return self._report("interrupted", self._over)
        if (
            self._stop_s
            and self._model.start_time_s + (self._steps + 0.999) * self.signature.sample_time_s > self._stop_s
        ):
            cause = f"the episode outlasts the FMU's stop time of {self._stop_s:g} s: set a later stop_time_s"
            return self._end("interrupted", cause)
        inputs = array("d", np.asarray(action, np.float64).tobytes())
        if self._driven_inputs:
            sample = self._drive_sample()
            inputs.extend([sample[column] for column in self._driven_inputs])
        try:
            kind, body = self._process.request(pipe.STEP, inputs.tobytes())
        except WorkerLostError as error:
            return self._end("interrupted", str(error))
        self._steps += 1
        if kind == pipe.ERROR:
            return self._end("failed", self._error(self._process, body))
        if problem := self._take(array("d", body)):
            return self._end("failed", problem)
        for total in self._totals:
            total.add(self._values)
        if failure := self._failure():
            return self._end("failed", failure)
        if kind == pipe.STOPPED:
            return self._end(self._description.on_stop, self._process.with_log("the FMU asked to stop"))
        return self._report(None, "")

    def reference(self) -> Values:
        if not self.has_reference:
            raise NotImplementedError
        return [compute(self._values) for compute in self._wiring.reference]

    def readback(self) -> Values | None:
        return [compute(self._values) for compute in self._wiring.readback] or None

    @property
    def has_reference(self) -> bool:
        return bool(self._wiring.reference)

    def metrics(self) -> dict[str, float]:
        totals = {total.name: total.value for total in self._totals if math.isfinite(total.value)}
        return {"duration_s": round(self._steps * self.signature.sample_time_s, 9)} | totals

    def close(self) -> None:
        if self._process:
            self._release()
        self._process, self._over = None, "the plant is closed"

    def _stop_time_s(self) -> float | None:
        """A plant is not told how long an episode lasts. EnergyPlus needs whole days, and has a year of weather."""
        found = self._description
        if found.stop_time_s is not None:
            return found.stop_time_s or None
        longest_s = min(MAX_EPISODE_STEPS * found.sample_time_s, 365 * _DAY_S)
        days = math.ceil(max(longest_s, found.episode_steps * found.sample_time_s) / _DAY_S)
        return self._model.start_time_s + days * _DAY_S

    def _plan(self, start: dict[Variable, Value]) -> dict[str, Any]:
        model, wiring, substeps = self._model, self._wiring, self._description.substeps
        inputs = wiring.actions + [wiring.driven[column][0] for column in self._driven_inputs]
        return {
            "version": model.version,
            "identifier": model.identifier,
            "guid": model.guid,
            "start_time_s": model.start_time_s,
            "stop_time_s": self._stop_s,
            "tolerance": model.tolerance,
            "step_s": self.signature.sample_time_s / substeps,
            "substeps": substeps,
            "start": [(v.type, v.reference, v.causality == "input", start[v]) for v in start if _in_fmu(v)],
            "inputs": [(variable.type, variable.reference) for variable in inputs],
            "outputs": [(wiring.read[i].type, wiring.read[i].reference) for i in self._output_places],
        }

    def _initialise(self, plan: bytes) -> str:
        """Start the FMU. Returns what went wrong, if anything."""
        process = self._process or self._open()
        if self._description.process_per_episode or self._model.once_per_process:
            process.stop()
        used = process.running
        try:
            kind, body = process.request(pipe.RESET, plan)
        except WorkerLostError as error:
            # The fault may lie in clearing away the last episode, which should not cost this one.
            return self._initialise(plan) if used else f"while it started, {error}"
        if kind == pipe.VALUES:
            return self._take(array("d", body))
        cause = self._error(process, body)
        if used:
            return self._initialise(plan)
        if kind == pipe.UNLOADABLE:
            raise XilrlError(f"{self._model.path} cannot be loaded; check the libraries and licences it needs: {cause}")
        return f"while it started, {cause}"

    def _open(self) -> FmuProcess:
        model = self._model
        if not model.runs_here:
            offered = ", ".join(model.platforms) or "none"
            raise XilrlError(
                f"{model.path} has no binary for this platform (it has: {offered}); "
                "export it for this one, or run the minion on one of those"
            )
        self._process = FmuProcess(model.path, self._folder, self._description.timeout_s)
        self._release = weakref.finalize(self, self._process.close)
        return self._process

    @staticmethod
    def _error(process: FmuProcess, body: bytes) -> str:
        process.stop()
        return process.with_log(f"the FMU reported an error: {body.decode(errors='replace').rstrip('.')}")

    def _drive_sample(self) -> list[float]:
        sample: list[float] = self._course[min(self._steps, len(self._course) - 1)].tolist()
        return sample

    def _take(self, outputs: Sequence[float]) -> str:
        """Keep the FMU's outputs, or say why not. The last good values then stand in for them."""
        for place, value in zip(self._output_places, outputs, strict=True):
            if not abs(value) < 1e100:  # Also true of NaN. The square of a larger value could overflow.
                return f"the FMU's variable '{self._wiring.read[place].name}' became {value:g}"
        for place, value in zip(self._output_places, outputs, strict=True):
            self._values[place] = value
        if self._driven_places:
            sample = self._drive_sample()
            for place, column in self._driven_places:
                self._values[place] = sample[column]
        return ""

    def _failure(self) -> str:
        for place, limit in self._wiring.failures:
            value = self._values[place]
            if (limit.above is None or value > limit.above) and (limit.below is None or value < limit.below):
                sides = (("above", limit.above), ("below", limit.below))
                where = " and ".join(f"{side} {bound:g}" for side, bound in sides if bound is not None)
                return f"'{limit.signal}' reached {value:g}, which is {where}"
        return ""

    def _end(self, ending: Ending, cause: str) -> Step:
        self._over = "the episode is over, and the plant needs a reset"
        return self._report(ending, cause)

    def _report(self, ending: Ending | None, cause: str) -> Step:
        values, wiring = self._values, self._wiring
        observations = [values[place] for place in wiring.observations]
        return Step(observations, [compute(values) for compute in wiring.rewards], ending, cause)


def _in_fmu(variable: Variable) -> bool:
    return variable.causality != "scenario"
