"""Connecting a description to an FMU's variables, and finding all that does not fit."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from xilrl.errors import XilrlError
from xilrl.measurements.units import product, same_unit
from xilrl.plants.fmu.description import ActionEntry, Description, Formula, RewardEntry, ScenarioEntry, Value
from xilrl.plants.fmu.formulas import Compute, compile_formula
from xilrl.plants.fmu.model import REAL_TYPES, Model, Variable
from xilrl.plants.fmu.scenario import Conversion, drive_conversion
from xilrl.protocol.record import Record, describe
from xilrl.protocol.signals import Action, Observation, RewardTerm
from xilrl.protocol.signature import Signature

_R = TypeVar("_R", bound=Record)


class Wiring:
    """After each step the plant has one value for each of `read`. The rest says what to do with them."""

    def __init__(self, path: Path, description: Description, model: Model, parameters: Mapping[str, Any]) -> None:
        self._problems: list[str] = []
        self._variables = dict(model.variables)
        self._setters: dict[object, str] = {}
        self._units: dict[str, str] = {}
        """Of the actions and observations."""
        self.read: list[Variable] = []
        self.drawn: list[tuple[ScenarioEntry, Variable]] = []
        self.driven: list[tuple[Variable, str, Conversion]] = []
        self.actions: list[Variable] = []
        self.observations: list[int] = []
        self.parameters: dict[Variable, Value] = {}

        for entry in description.scenario:
            self._add_scenario(entry)
        actions = [self._add_action(entry) for entry in description.actions]
        for name, value in _flatten(parameters):
            self._add_parameter(name, value)
        observations = list(self._add_observations(description))
        self.reference = self._per_action(description, "reference")
        self.readback = self._per_action(description, "readback")
        self.rewards = [self._formula(term, f"reward '{term.name}'") for term in description.rewards if term.variable]
        self.metrics = [(m, self._formula(m, f"metric '{m.name}'")) for m in description.metrics]
        self.failures = [(self._place(failure.signal, "failure"), failure) for failure in description.failures]
        self._check_settings(description, model)
        try:
            self.signature = Signature(
                sample_time_s=description.sample_time_s,
                observations=tuple(observations),
                actions=tuple(actions),
                rewards=tuple(map(self._term, description.rewards)),
                bounds=tuple(description.bounds),
            )
        except ValidationError as error:
            self._problems += describe(error).split("; ")
        if self._problems:
            raise XilrlError("\n  ".join([f"{path} does not fit {model.path.name}:", *self._problems]))

    def _add_scenario(self, entry: ScenarioEntry) -> None:
        where = f"scenario '{entry.key}'"
        if entry.name in self._variables:
            self._problems.append(f"{where}: that name is taken; write variable = to set the FMU's variable")
            return
        if entry.name:
            self._variables[entry.name] = Variable(entry.name, unit=entry.unit)
        if (variable := self._settable(entry.key, where, "drive" if entry.drive else "start")) is None:
            return
        unit = self._unit(variable, entry.unit, where)
        self._variables[variable.name] = variable = variable._replace(unit=unit)
        if entry.drive is None:
            self.drawn.append((entry, variable))
            if (entry.uniform or entry.normal) and variable.type not in REAL_TYPES:
                self._problems.append(f"{where}: it is of type {variable.type}; draw it with choice = [...]")
                return
            mean = entry.normal[0] if entry.normal else entry.value
            for value in entry.uniform or entry.choice or (mean,):
                self._check_value(variable, value, where)
        elif conversion := drive_conversion(entry.drive, unit):
            self.driven.append((variable, entry.drive, conversion))
        else:
            units = "'km/h' or 'm/s'" if entry.drive == "speed" else "'%', '1' or 'rad'"
            has = f"'{unit}'" if unit else "none"
            self._problems.append(f"{where}: a drive's {entry.drive} needs a unit such as {units}, and it has {has}")

    def _add_action(self, entry: ActionEntry) -> Action:
        where, action = f"action '{entry.name}'", _plain(Action, entry, entry.unit)
        if variable := self._settable(entry.variable or entry.name, where, "action"):
            action = action.replace(unit=self._unit(variable, entry.unit, where))
            self.actions.append(variable)
            readback = [entry.readback] if isinstance(entry.readback, float) else []
            fits = all(self._check_position(variable, value, where) for value in (entry.low, entry.high, *readback))
            if fits and variable.type not in REAL_TYPES and "discrete" not in entry.model_fields_set:
                try:
                    action = action.replace(discrete=True)
                except ValidationError as error:
                    self._problems.append(f"{where}: {describe(error)}; with discrete = false it is rounded instead")
        self._units[action.name] = action.unit
        return action

    def _check_position(self, variable: Variable, value: float, where: str) -> bool:
        """An action's values are real numbers, whatever the type of its variable."""
        if variable.type == "Boolean":
            variable = variable._replace(type="Integer", low=0, high=1)
        return self._check_value(variable, value if variable.type in REAL_TYPES or value % 1 else int(value), where)

    def _add_parameter(self, name: str, value: Any) -> None:
        where = "plant.parameters"
        # A parameter pins what the scenario would draw.
        pinned = next((variable for _, variable in self.drawn if variable.name == name), None)
        if (variable := pinned or self._settable(name, where, "start")) and self._check_value(variable, value, where):
            self.parameters[variable] = value

    def _add_observations(self, description: Description) -> Iterator[Observation]:
        units = self._units
        for entry in description.observations:
            where, units[entry.name] = f"observation '{entry.name}'", entry.unit
            if entry.derived is None and (variable := self._find(entry.variable or entry.name, where)):
                units[entry.name] = self._unit(variable, entry.unit, where)
                self.observations.append(self._place(variable.name, where))
        for entry in description.observations:
            if rule := entry.derived:
                first, *others = (units.get(name, "") for name in rule.names)
                if rule.operation == "difference" and others:
                    self._check_alike(first, others[0], f"observation '{entry.name}'")
                units[entry.name] = entry.unit or (product(first, "s") if rule.operation == "integral" else first)
            yield _plain(Observation, entry, units[entry.name])

    def _term(self, entry: RewardEntry) -> RewardTerm:
        unit = self._units.get(entry.of, "") if entry.of else "%" * (entry.source == "travel")
        return _plain(RewardTerm, entry, entry.unit or (product(unit, unit) if entry.source == "square" else unit))

    def _per_action(self, description: Description, key: Literal["reference", "readback"]) -> list[Compute]:
        computed = []
        for action in description.actions:
            where, source = f"the {key} of action '{action.name}'", getattr(action, key)
            if isinstance(source, str):
                computed.append(self._formula(Formula(variable=source), where))
                self._check_alike(self._unit_of(source), self._unit_of(action.variable or action.name), where)
            elif source is not None:
                computed.append(_constant(source))
            elif any(getattr(other, key) is not None for other in description.actions):
                self._problems.append(f"{where} is missing; give every action one, or none")
        return computed

    def _formula(self, formula: Formula, where: str) -> Compute:
        assert formula.variable is not None
        first, second = self._place(formula.variable, where), None
        if isinstance(formula.minus, str):
            second = self._place(formula.minus, where)
            self._check_alike(self._unit_of(formula.variable), self._unit_of(formula.minus), where)
        return compile_formula(formula, first, second)

    def _check_settings(self, description: Description, model: Model) -> None:
        names = Counter(metric.name for metric in description.metrics)
        self._problems += [f"the metric '{name}' is defined twice" for name, n in names.items() if n > 1]
        if description.default_cycle and not any(entry.drive for entry in description.scenario):
            self._problems.append('default_cycle has no effect; add a scenario entry with drive = "speed"')
        if description.stop_time_s and description.stop_time_s < model.start_time_s + description.sample_time_s:
            self._problems.append(f"stop_time_s must leave a step after the FMU's start time, {model.start_time_s:g} s")
        if model.fixed_step_s:
            steps = description.sample_time_s / description.substeps / model.fixed_step_s
            if not math.isclose(steps, round(steps), rel_tol=1e-6):
                self._problems.append(
                    f"sample_time_s / substeps must be a multiple of the FMU's step, {model.fixed_step_s:g} s"
                )

    def _find(self, name: str, where: str) -> Variable | None:
        variable = self._variables.get(name)
        if variable is None:
            self._problems.append(f"{where}: there is no variable '{name}'; {self._near(name)}")
        elif variable.is_array or variable.type in ("Binary", "Clock"):
            kind = "an array" if variable.is_array else f"of type {variable.type}"
            self._problems.append(f"{where}: '{name}' is {kind}; export it as scalar numbers")
            return None
        return variable

    def _near(self, name: str) -> str:
        # Names in FMUs have capitals, and a path in front that users leave out.
        lowered = {known.lower(): known for known in self._variables}
        close = [known for known in lowered if known.endswith(f".{name.lower()}")]
        close += get_close_matches(name.lower(), lowered, n=3)
        if close:
            return f"did you mean {' or '.join(repr(lowered[c]) for c in list(dict.fromkeys(close))[:3])}?"
        ports = [v.name for v in self._variables.values() if v.causality in ("input", "output", "parameter")]
        return f"the FMU has {', '.join(ports[:20])}{', ...' * (len(ports) > 20)}"

    def _place(self, name: str, where: str) -> int:
        """Where the variable stands among those read."""
        if (variable := self._find(name, where)) is None:
            return 0
        if variable.type == "String":
            self._problems.append(f"{where}: '{name}' is a string; use a variable that is a number")
        if variable not in self.read:
            self.read.append(variable)
        return self.read.index(variable)

    def _settable(self, name: str, where: str, when: Literal["start", "drive", "action"]) -> Variable | None:
        if (variable := self._find(name, where)) is None:
            return None
        # Aliases are one variable under several names.
        key = name if variable.causality == "scenario" else (variable.type, variable.reference)
        fits = variable.type in REAL_TYPES if when == "drive" else variable.type != "String"
        if when != "start" and not (variable.takes_steps and fits):
            wanted = "a real-valued input" if when == "drive" else "an input that is a number or a Boolean"
            problem = f"({variable.type} {variable.causality}) cannot follow a signal; use {wanted}"
        elif not variable.takes_start:
            problem = f"({variable.causality}) cannot be set; use a parameter, an input or a state's start"
        elif key in self._setters:
            problem = f"is already set by {self._setters[key]}; remove one of the two"
        else:
            self._setters[key] = where
            return variable
        self._problems.append(f"{where}: '{name}' {problem}")
        return None

    def _unit(self, variable: Variable, declared: str, where: str) -> str:
        if declared and variable.unit and not same_unit(declared, variable.unit):
            self._problems.append(
                f"{where}: '{variable.name}' is in {variable.unit}, not {declared}; values are not "
                f"converted, so write them in {variable.unit}"
            )
            return variable.unit
        return declared or variable.unit

    def _unit_of(self, name: str) -> str:
        return self._variables[name].unit if name in self._variables else ""

    def _check_alike(self, first: str, second: str, where: str) -> None:
        if first and second and not same_unit(first, second):
            self._problems.append(f"{where}: it mixes {first} and {second}; use variables of one unit")

    def _check_value(self, variable: Variable, value: Any, where: str) -> bool:
        low, high = variable.low, variable.high
        if variable.type in ("Boolean", "String"):
            kind, wanted = (bool, "true or false") if variable.type == "Boolean" else (str, "a string")
            fits = isinstance(value, kind)
        else:
            whole = variable.type not in REAL_TYPES
            if whole:  # ctypes would wrap a larger number around without a word.
                bits = int("".join(filter(str.isdigit, variable.type)) or 32)
                least = 0 if variable.type.startswith("U") else -(2 ** (bits - 1))
                low, high = max(low, least), min(high, least + 2**bits - 1)
            wanted = "a whole number" if whole else "a number"
            wanted += f" from {low:g} to {high:g}" if math.isfinite(low) or math.isfinite(high) else ""
            fits = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
            fits = fits and abs(value) < math.inf and low <= value <= high
        if not fits:
            self._problems.append(f"{where}: '{variable.name}' takes {wanted}, not {value!r:.80}")
        return fits


def _plain(kind: type[_R], entry: Record, unit: str) -> _R:
    """The part of `entry` that belongs in a signature."""
    return kind(**{name: getattr(entry, name) for name in kind.model_fields} | {"unit": unit})


def _constant(value: float) -> Compute:
    return lambda _: value


def _flatten(parameters: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `mass.m = 2` as a table in a table, and the FMU calls it 'mass.m'."""
    for name, value in parameters.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
