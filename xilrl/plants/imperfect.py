"""Any plant with the imperfections of a gap file."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xilrl.errors import XilrlError
from xilrl.jit import entry_point
from xilrl.plants.blocks import backlash, delayed, lag, quantised, stiction
from xilrl.plants.gap import ActionGap, Gap, SensorGap, Tables
from xilrl.plants.memory import states
from xilrl.plants.plant import Plant, Step, Values
from xilrl.plants.rig_model import RigModel
from xilrl.plants.values import checked
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.protocol.view import PlantView

_CHANNEL = states("delay_steps", "lag_s", "gain", "offset", "backlash", "stiction", "lagged", "driven", "position")


def with_gap(plant: Plant, tables: Tables) -> RigModel:
    """`plant` has been built with the gap's parameters."""
    model, rest = plant.on_a_rig(tables)
    gap = suitable_gap(rest, plant.signature)
    if not isinstance(model, RigModel) or gap.actions or gap.sensors or gap.rewards:
        return Imperfect(model, gap)
    model.gap = gap
    return model


def suitable_gap(tables: Tables, signature: Signature) -> Gap:
    gap = Gap.parse(tables, "the gap")
    if problems := list(gap.problems(signature)):
        raise XilrlError("\n  ".join(["the gap does not suit the plant:", *problems]))
    return gap


class Imperfect(RigModel):
    """The reference controller has the same actuators as the agent, and whatever knowledge the plant gives it."""

    def __init__(self, plant: Plant, gap: Gap) -> None:
        self._plant, self.gap, self.signature = plant, gap, plant.signature
        self.episode_steps, self.default_cycle = plant.episode_steps, plant.default_cycle
        self.hang_after_s = plant.hang_after_s
        self._model = plant if isinstance(plant, RigModel) else None
        self.rig_file = self._model.rig_file if self._model else {}
        signature, step_s = self.signature, self.signature.sample_time_s
        self._discrete = np.array([action.discrete for action in signature.actions])
        actuators = [gap.actions.get(action.name, ActionGap()) for action in signature.actions]
        for index in np.flatnonzero(self._discrete):  # A part of a step would mix two values into a third.
            actuators[index] = ActionGap(dead_time_s=math.floor(actuators[index].dead_time_s / step_s + 0.5) * step_s)
        self._actuators = _Channels(actuators, step_s)
        self._sensors = _Sensors([gap.sensors.get(s.name, SensorGap()) for s in signature.measured], step_s)
        self._analysers = _Sensors([gap.rewards.get(t.name, SensorGap()) for t in signature.plant_rewards], step_s)
        self._low, self._high = np.array([(action.low, action.high) for action in signature.actions]).T

    def reset(self, scenario: Scenario) -> Values:
        self._noise, self._idle_noise = (np.random.default_rng([scenario.seed, stream]) for stream in (4, 5))
        observations = checked(self._plant.reset(scenario), self.signature.measured, "observation")
        if (told := self._plant.readback()) is None:
            self._actuators.settle(None)
        else:
            present = checked(told, self.signature.actions, "readback")
            self._actuators.settle(self._actuators.holding(np.where(self._discrete, np.floor(present + 0.5), present)))
        self._sensors.settle(None)
        self._analysers.settle(None)
        return self._sensors.read(observations, self._noise)

    def step(self, action: Floats) -> Step:
        step = Step(*self._plant.step(self._actuators.pass_on(action).clip(self._low, self._high)))
        self.code = self._model.code if self._model else self.code
        if step.ending == "interrupted":
            return step
        observations = checked(step.observations, self.signature.measured, "observation")
        rewards = checked(step.rewards, self.signature.plant_rewards, "reward")
        if not (self.gap.sensors or self.gap.rewards):  # As in most of training, where every microsecond counts.
            self._sensors.last = observations
            return Step(observations, rewards, step.ending, step.cause)
        return step._replace(
            observations=self._sensors.read(observations, self._noise),
            rewards=self._analysers.read(rewards, self._noise),
        )

    def idle(self) -> Values:
        standing = np.array(self._model.idle(), np.float64) if self._model else self._sensors.last
        return self._sensors.sample(standing, self._idle_noise)

    def reference(self) -> Values:
        return self._plant.reference()

    @property
    def has_reference(self) -> bool:
        return self._plant.has_reference

    def readback(self) -> Values | None:
        return self._plant.readback()

    def report_view(self) -> PlantView | None:
        return self._plant.report_view()

    def metrics(self) -> dict[str, float]:
        return self._plant.metrics()

    def close(self) -> None:
        self._plant.close()


class _Channels:
    """The dynamics between some values and their effect."""

    def __init__(self, gaps: Sequence[ActionGap], step_s: float) -> None:
        self._channels, self._step_s, self._tick = np.zeros(len(gaps), _CHANNEL), step_s, 0
        for channel, gap in zip(self._channels, gaps, strict=True):
            channel["delay_steps"] = round(gap.dead_time_s / step_s, 9)
            channel["offset"] = gap.offset + (1 - gap.gain) * gap.pivot
            for key in ("lag_s", "gain", "backlash", "stiction"):
                channel[key] = getattr(gap, key)
        self._lines = np.zeros((len(gaps), int(self._channels["delay_steps"].max(initial=0)) + 2))
        self._settled = False

    def settle(self, values: Floats | None) -> None:
        """As if `values` had been there for ever. None stands for the first that come."""
        self._settled = values is not None
        if values is not None:
            channels = self._channels
            self._lines[:], channels["lagged"] = values[:, None], values
            channels["driven"] = channels["position"] = channels["gain"] * values + channels["offset"]

    def holding(self, positions: Floats) -> Floats:
        """The values that keep the channels at `positions`."""
        gain = self._channels["gain"]
        return np.asarray((positions - self._channels["offset"]) / np.where(gain, gain, 1.0))

    def pass_on(self, values: Floats) -> Floats:
        if not self._settled:
            self.settle(values)
        self._tick += 1
        self.last = np.array(values, np.float64)
        _pass_on(self._channels, self._lines, self._tick, self._step_s, self.last)
        return self.last


class _Sensors(_Channels):
    def __init__(self, gaps: Sequence[SensorGap], step_s: float) -> None:
        super().__init__([ActionGap(dead_time_s=gap.delay_s, lag_s=gap.lag_s) for gap in gaps], step_s)
        self._std, self._resolution = (
            np.array([getattr(g, key) for g in gaps], float) for key in ("noise", "resolution")
        )

    def read(self, true: Floats, noise: np.random.Generator) -> Floats:
        return self.sample(self.pass_on(true), noise)

    def sample(self, values: Floats, noise: np.random.Generator) -> Floats:
        noisy: Floats = values + self._std * noise.standard_normal(len(values))
        _quantise(noisy, self._resolution)
        return noisy


@entry_point("plants/blocks.py")
def _pass_on(channels: NDArray[np.void], lines: Floats, tick: int, step_s: float, values: Floats) -> None:
    for index, channel in enumerate(channels):
        arrived = delayed(lines[index], tick, values[index], channel.delay_steps)
        channel.lagged = lag(channel.lagged, arrived, channel.lag_s, step_s) if channel.lag_s else arrived
        channel.driven = backlash(channel.driven, channel.gain * channel.lagged + channel.offset, channel.backlash)
        channel.position = values[index] = stiction(channel.position, channel.driven, channel.stiction)


@entry_point("plants/blocks.py")
def _quantise(values: Floats, resolutions: Floats) -> None:
    for index in range(len(values)):
        values[index] = quantised(values[index], resolutions[index])
