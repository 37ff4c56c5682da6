"""The simulated diesel's physics between a real valve, real sensors and a series ECU."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import entry_point, kernel
from xilrl.plants.blocks import backlash, clamp, delayed, lag, quantised, stiction
from xilrl.plants.egr.driveline import operate_controls, turn_wheels
from xilrl.plants.egr.ecu import control_fuel, control_throttle, follow_boost_map
from xilrl.plants.egr.engine import run_engine
from xilrl.plants.egr.gap import LONGEST_DELAY_S, SIGNALS, DieselGap, Hardware
from xilrl.plants.egr.gas import KPA, oxygen_percent
from xilrl.plants.egr.model import TICKS, measure
from xilrl.plants.egr.plant import SETTLING_STEPS, EgrPlant
from xilrl.plants.egr.reference import reference_valve_velocity
from xilrl.plants.egr.rig_file import rig_file
from xilrl.plants.egr.signature import SAMPLE_TIME_S, SIGNATURE
from xilrl.plants.egr.state import MEMORY, TICK_S
from xilrl.plants.memory import Fields, fill, layout, states
from xilrl.plants.plant import Step, Values
from xilrl.plants.rig_model import RigModel
from xilrl.plants.vehicle.motion import RPM, follow_trace
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats, Floats32

EXCESSIVE_EGR, UNDERBOOST, STALL = 0x0402, 0x0299, 0x0506
_CAUSES = {EXCESSIVE_EGR: "too much exhaust gas was recirculated", UNDERBOOST: "underboost", STALL: EgrPlant.failure}

_SOURCES = "plants/egr/*.py", "plants/vehicle/*.py", "plants/blocks.py"
_BOOST, _VALVE = SIGNALS.index("boost"), SIGNALS.index("valve_position")
_SENSORS = len(SIGNALS)
_LINE = round(LONGEST_DELAY_S / TICK_S) + 1
_LARGEST_DROP = 80 * KPA
_NOISE_SAMPLES = 10_007  # Then the noise repeats.
_RIG = np.dtype(
    [
        ("hardware", layout(Hardware)),
        ("valve", states("set_point", "drive", "plate", "series_velocity")),
        ("ecu", states("boost_integral", "lean_s", "underboost_s", "code")),
        ("counted", states("nox", "soot", "boost_deficit")),
        *((name, np.float64, _LINE) for name in ("bus_line", "valve_line")),
        *((name, np.float64, len(SIGNALS)) for name in ("sensor_lag_s", "noise", "resolution", "sensed")),
        ("tick", np.int64),
        ("measurements", np.int64),
    ]
)


@kernel
def _drive_valve(r: Fields, velocity: float, ours: bool) -> float:
    """The opening that the plate is pulled towards, from 0 to 1."""
    valve, real, bus = r.valve, r.hardware.valve, r.hardware.bus
    sent = (-velocity if bus.swapped_sign else velocity) if ours else 0.0
    received = delayed(r.bus_line, r.tick, sent, round(bus.delay_s / TICK_S))
    valve.set_point = clamp(valve.set_point + (received if ours else valve.series_velocity) * TICK_S, 0.0, 100.0)
    motor = delayed(r.valve_line, r.tick, valve.set_point, round(real.dead_time_s / TICK_S))
    valve.drive = backlash(valve.drive, motor, real.backlash_percent)
    valve.plate = stiction(valve.plate, valve.drive, real.stiction_percent)
    return clamp((valve.plate + real.offset_percent) / 100, 0.0, 1.0)


@kernel
def _control_boost(p: Fields, s: Fields, r: Fields, boost_rate_kpa_s: float) -> None:
    tuning, turbo = r.hardware.series_boost, p.turbo
    follow_boost_map(p, s)
    error_kpa = s.ecu.boost_target / KPA - r.sensed[_BOOST]
    nominal_cm2 = tuning.area_cm2_per_kg_s * s.flow.cylinder * p.ambient.pressure_kpa * KPA / s.ecu.boost_target
    closing = tuning.gain_per_kpa * error_kpa - tuning.derivative_gain_s_per_kpa * boost_rate_kpa_s
    relief = max((s.exhaust.pressure - s.intake.pressure) / _LARGEST_DROP - 1, 0.0)
    area_cm2 = nominal_cm2 * math.exp(relief - closing - r.ecu.boost_integral)
    vanes = (area_cm2 - turbo.turbine_closed_cm2) / (turbo.turbine_open_cm2 - turbo.turbine_closed_cm2)
    if (vanes > 0 and relief == 0) if error_kpa > 0 else (vanes < 1):
        step = tuning.integral_gain_per_kpa_s * error_kpa * TICK_S
        r.ecu.boost_integral = clamp(r.ecu.boost_integral + step, -0.3, 0.5)
    s.command.vanes = clamp(vanes, 0.0, 1.0)


@kernel
def _diagnose(p: Fields, s: Fields, r: Fields) -> None:
    limits, ecu = r.hardware.diagnosis, r.ecu
    lean = s.flow.fuel > 0 and oxygen_percent(s.intake.oxygen) < limits.excessive_egr_oxygen_percent
    weak = s.ecu.boost_target - s.intake.pressure > limits.underboost_kpa * KPA
    ecu.lean_s = ecu.lean_s + TICK_S if lean else 0.0
    ecu.underboost_s = ecu.underboost_s + TICK_S if weak else 0.0
    if s.engine.speed < p.engine.stall_rpm * RPM:
        ecu.code = STALL
    elif ecu.code == 0 and max(ecu.lean_s, ecu.underboost_s) > limits.debounce_s:
        ecu.code = EXCESSIVE_EGR if ecu.lean_s > ecu.underboost_s else UNDERBOOST


@entry_point(*_SOURCES)
def _run(
    engine: NDArray[np.uint8], rig: NDArray[np.uint8], course: Floats, ticks: int, velocity: float, ours: bool
) -> None:
    record, r = engine.view(MEMORY)[0], rig.view(_RIG)[0]
    p, s = record["parameters"], record["state"]
    for _ in range(ticks):
        r.tick += 1
        ahead = course[min(round(s.motion.time / TICK_S) + 1, len(course) - 1)]
        follow_trace(p.car, p.driver, s.motion, ahead, TICK_S)
        operate_controls(p, s)
        control_fuel(p, s)
        control_throttle(p, s)
        s.command.egr = _drive_valve(r, velocity, ours)
        for _ in range(int(p.substeps)):
            run_engine(p, s, TICK_S / p.substeps)
            turn_wheels(p, s, ahead, TICK_S / p.substeps)
        boost, true = r.sensed[_BOOST], measure(s)
        for index in range(len(true)):
            value = true[index] - (r.hardware.valve.offset_percent if index == _VALVE else 0.0)
            r.sensed[index] = lag(r.sensed[index], value, r.sensor_lag_s[index], TICK_S)
        _control_boost(p, s, r, (r.sensed[_BOOST] - boost) / TICK_S)
        _diagnose(p, s, r)


@entry_point(*_SOURCES)
def _sample(engine: NDArray[np.uint8], rig: NDArray[np.uint8], rewards: Floats) -> int:
    record, r = engine.view(MEMORY)[0], rig.view(_RIG)[0]
    p, s = record["parameters"], record["state"]
    rewards[0] = (s.total.nox - r.counted.nox) * 1000 / SAMPLE_TIME_S
    rewards[1] = (s.total.soot - r.counted.soot) * 1000 / SAMPLE_TIME_S
    rewards[2] = (s.total.boost_deficit - r.counted.boost_deficit) / KPA / SAMPLE_TIME_S
    r.counted.nox, r.counted.soot, r.counted.boost_deficit = s.total.nox, s.total.soot, s.total.boost_deficit
    # The series EGR controller knows its set point and the valve's sensor, not the true opening.
    command, position = s.command.egr, s.position.egr
    s.command.egr, s.position.egr = r.valve.set_point / 100, r.sensed[_VALVE] / 100
    r.valve.series_velocity = reference_valve_velocity(p, s)
    s.command.egr, s.position.egr = command, position
    return int(r.ecu.code)


@entry_point(*_SOURCES)
def _measure(rig: NDArray[np.uint8], draws: Floats, measured: Floats32) -> None:
    r = rig.view(_RIG)[0]
    for index in range(len(measured)):
        noisy = r.sensed[index] + r.noise[index] * draws[r.measurements % len(draws), index]
        measured[index] = quantised(noisy, r.resolution[index])
    r.measurements += 1


@entry_point(*_SOURCES)
def _cruise(
    engine: NDArray[np.uint8],
    rig: NDArray[np.uint8],
    course: Floats,
    draws: Floats,
    block: Any,
    periods: int,
    ours: bool,
) -> int:
    step, memory, measured, terms, action, present = block
    valve = rig.view(_RIG)[0].valve
    rewards = np.zeros(len(terms))
    for period in range(1, periods):
        present[0] = action[0] if ours else valve.series_velocity
        _run(engine, rig, course, TICKS, np.float64(action[0]), ours)
        if rig.view(_RIG)[0].ecu.code:
            return period
        _sample(engine, rig, rewards)
        _measure(rig, draws, measured[:_SENSORS])
        measured[_SENSORS:] = valve.series_velocity  # A correction's input.
        for index in range(len(terms)):
            terms[index] = rewards[index]
        step(memory.ctypes.data, measured.ctypes.data, terms.ctypes.data, action.ctypes.data)
    present[0] = action[0] if ours else valve.series_velocity
    _run(engine, rig, course, TICKS, np.float64(action[0]), ours)
    return periods


class DieselRig(RigModel):
    """A drive starts settled under the series ECU, and one scenario always gives the same start."""

    signature, episode_steps, default_cycle = SIGNATURE, EgrPlant.episode_steps, EgrPlant.default_cycle
    cruises = True

    def __init__(self, gap: DieselGap) -> None:
        self._gap, self._plant = gap, EgrPlant(**gap.aged_plant().model_dump())
        self.rig_file = rig_file(gap, sorted(_CAUSES))
        self._idle_readings = 0

    def reset(self, scenario: Scenario) -> Values:
        gap = self._gap
        _, self._engine, self._course, reading = self._plant.simulation(scenario)
        record, state = np.zeros(1, _RIG), self._plant.state
        fill(record["hardware"], Hardware(**{name: getattr(gap, name) for name in Hardware.model_fields}))
        self._rig, self._record = record.view(np.uint8), record[0]
        self._record["sensed"] = reading[: len(SIGNALS)]
        sensors = [getattr(gap.sensors, name) for name in SIGNALS]
        self._record["sensor_lag_s"] = [sensor.lag_s for sensor in sensors]
        self._record["noise"] = [sensor.noise for sensor in sensors]
        self._record["resolution"] = [sensor.resolution or 2**-20 for sensor in sensors]
        self._draws = np.random.default_rng([scenario.seed, 3]).standard_normal((_NOISE_SAMPLES, len(SIGNALS)))
        opening = max(reading[_VALVE] - gap.valve.offset_percent, 0.0)
        self._record["valve_line"], self._record["valve"] = opening, (opening, opening, opening, 0.0)
        held, coolant = self._plant.held_course(self._course), state["engine"]["coolant_temperature"]
        for _ in range(SETTLING_STEPS):
            _run(self._engine, self._rig, held, TICKS, 0.0, False)
            state["engine"]["coolant_temperature"] = coolant
            self._sample()
        self._plant.forget_totals()
        self._record["counted"] = self._record["measurements"] = 0
        return self._measure()

    def step(self, action: Floats) -> Step:
        _run(self._engine, self._rig, self._course, TICKS, float(action[0]), True)
        return self._sample()

    def step_by_itself(self) -> Step:
        """The series ECU's commands do not cross the bus."""
        _run(self._engine, self._rig, self._course, TICKS, 0.0, False)
        return self._sample()

    def cruise(self, block: Any, periods: int, *, ours: bool) -> tuple[int, Step]:
        return _cruise(self._engine, self._rig, self._course, self._draws, block, periods, ours), self._sample()

    def idle(self) -> Values:
        self._idle_readings += 1
        taken, self._record["measurements"] = self._record["measurements"], self._idle_readings
        measured = self._measure()
        self._record["measurements"] = taken
        return measured

    def reference(self) -> Values:
        return [self._record["valve"]["series_velocity"]]

    def metrics(self) -> dict[str, float]:
        return self._plant.metrics()

    def _sample(self) -> Step:
        rewards = np.zeros(len(SIGNATURE.plant_rewards))
        if not (code := _sample(self._engine, self._rig, rewards)):
            return Step(self._measure(), rewards)
        self.code, self._record["ecu"]["code"] = code, 0
        return Step(self._measure(), rewards, "failed", _CAUSES[code])

    def _measure(self) -> Floats:
        _measure(self._rig, self._draws, measured := np.zeros(len(SIGNALS), np.float32))
        return measured.astype(np.float64)
