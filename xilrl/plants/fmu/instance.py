"""One episode's instance of an FMU, through FMPy. Only the child process imports this."""

from collections.abc import Sequence
from ctypes import byref
from typing import Any

from fmpy import calloc, fmi2, fmi3, free
from fmpy.fmi1 import FMICallException

from xilrl.plants.fmu.model import REAL_TYPES

_WARNING, _DISCARD = 1, 2


class Instance:
    def __init__(self, folder: str, plan: dict[str, Any]) -> None:
        self._plan = plan
        self._is_fmi2 = plan["version"] == 2
        kind = fmi2.FMU2Slave if self._is_fmi2 else fmi3.FMU3Slave
        self._fmu = fmu = kind(guid=plan["guid"], modelIdentifier=plan["identifier"], unzipDirectory=folder)
        if self._is_fmi2:
            fmu.instantiate(callbacks=_fmi2_callbacks())
        else:
            fmu.instantiate(logMessage=lambda _, status, category, text: _log(status, text))
        self._setters = self._by_type("set", plan["inputs"])
        self._rounded = [place for place, (kind, _) in enumerate(plan["inputs"]) if kind not in REAL_TYPES]
        self._getters = self._by_type("get", plan["outputs"])
        self._steps = 0

    def initialise(self) -> None:
        fmu, plan = self._fmu, self._plan
        experiment = {
            "tolerance": plan["tolerance"],
            "startTime": plan["start_time_s"],
            "stopTime": plan["stop_time_s"],
        }
        if self._is_fmi2:
            fmu.setupExperiment(**experiment)
        # FMI 2 allows some start values only before initialisation mode, and inputs only in it.
        self._set_start_values(inputs=False)
        fmu.enterInitializationMode(**({} if self._is_fmi2 else experiment))
        self._set_start_values(inputs=True)
        fmu.exitInitializationMode()

    def step(self, inputs: Sequence[float]) -> bool:
        """Hold the inputs for one sample time. False if the FMU asks to stop."""
        if self._rounded:
            inputs = list(inputs)
            for place in self._rounded:
                inputs[place] = round(inputs[place])
        for setter, references, places in self._setters:
            setter(references, [inputs[place] for place in places])
        start_s, step_s = self._plan["start_time_s"], self._plan["step_s"]
        for _ in range(self._plan["substeps"]):
            # Counted, because a sum of steps would drift.
            if not self._do_step(start_s + self._steps * step_s, step_s):
                return False
            self._steps += 1
        return True

    def outputs(self) -> list[float]:
        values = [0.0] * len(self._plan["outputs"])
        for getter, references, places in self._getters:
            for place, value in zip(places, getter(references), strict=True):
                values[place] = value
        return values

    def close(self) -> None:
        """Also unloads the library, so that its global variables do not reach the next episode."""
        self._fmu.terminate()
        self._fmu.freeInstance()

    def _do_step(self, time_s: float, step_s: float) -> bool:
        try:
            flags = self._fmu.doStep(time_s, step_s)
        except FMICallException as error:
            # FMI 2 has no flag for a stop: the FMU discards the step, and then says why.
            if self._is_fmi2 and error.status == _DISCARD and self._fmu.getBooleanStatus(fmi2.fmi2Terminated):
                return False
            raise
        return self._is_fmi2 or not flags[1]

    def _set_start_values(self, *, inputs: bool) -> None:
        for kind, reference, is_input, value in self._plan["start"]:
            if is_input == inputs:
                getattr(self._fmu, f"set{kind}")([reference], [value])

    def _by_type(self, verb: str, variables: list[tuple[str, int]]) -> list[tuple[Any, list[int], list[int]]]:
        """One call for all variables of a type: the method, their references and their places."""
        calls: dict[str, tuple[Any, list[int], list[int]]] = {}
        for place, (kind, reference) in enumerate(variables):
            _, references, places = calls.setdefault(kind, (getattr(self._fmu, verb + kind), [], []))
            references.append(reference)
            places.append(place)
        return list(calls.values())


def _fmi2_callbacks() -> Any:
    callbacks = fmi2.fmi2CallbackFunctions()
    callbacks.logger = fmi2.fmi2CallbackLoggerTYPE(lambda _, name, status, category, text: _log(status, text))
    callbacks.allocateMemory = fmi2.fmi2CallbackAllocateMemoryTYPE(calloc)
    callbacks.freeMemory = fmi2.fmi2CallbackFreeMemoryTYPE(free)
    # ctypes cannot take the logger's printf arguments. FMPy's proxy fills them in, where it has one.
    if proxy := getattr(fmi2, "addLoggerProxy", None):
        proxy(byref(callbacks))
    return callbacks


def _log(status: int, text: bytes | None) -> None:
    if status >= _WARNING and text:
        print(text.decode(errors="replace"), flush=True)
