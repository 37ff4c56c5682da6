"""An FMU of either version in FMPy, with its variables by name.

`python -m tests.deploy.hosted_fmu FMU ARGUMENTS.json` prints its outputs, also on Windows.
"""

import json
import math
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory


class HostedFmu:
    def __init__(self, path, folder):
        import fmpy

        self.path, self.description = path, fmpy.read_model_description(path)
        self.fmu = fmpy.instantiate_fmu(fmpy.extract(path, folder), self.description)
        self.variables = {variable.name: variable for variable in self.description.modelVariables}
        self.elements, self.shapes = defaultdict(list), {}
        """By the name of a value or an array: its variables, of which FMI 2.0 has one for each element, and shape."""
        for name, variable in self.variables.items():
            structured = self.description.variableNamingConvention == "structured"
            array, _, place = name.removesuffix("]").partition("[") if structured else (name, "", "")
            self.elements[array].append(variable)
            self.shapes[array] = tuple(map(int, place.split(","))) if place else tuple(variable.shape or ())
        self.reset()

    def reset(self, start=0.0):
        self.fmu.reset()
        if self.description.fmiVersion == "2.0":
            self.fmu.setupExperiment(startTime=start)
            self.fmu.enterInitializationMode()
        else:
            self.fmu.enterInitializationMode(startTime=start)
        self.fmu.exitInitializationMode()
        self.time = start

    def get(self, names):
        """All their values in one list."""
        values = []
        for name in names:
            room = [math.prod(self.shapes[name])] * (self.description.fmiVersion != "2.0")
            values += self._call("get", name, *room)
        return values

    def set(self, values):
        """An array's as a list."""
        for name, value in values.items():
            number = float if self.elements[name][0].type in ("Real", "Float64") else int
            self._call("set", name, [number(one) for one in (value if self.shapes[name] else [value])])

    def advance(self, seconds):
        self.fmu.doStep(self.time, seconds)
        self.time += seconds

    def _call(self, verb, name, *arguments):
        variables = self.elements[name]
        return getattr(self.fmu, verb + variables[0].type)([v.valueReference for v in variables], *arguments)


def drive(path, rows, settings=()):
    """All outputs after each row of the first inputs."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        fmu, found = HostedFmu(path, folder), []
        inputs, outputs = (
            [n for n, v in fmu.elements.items() if v[0].causality == side] for side in ("input", "output")
        )
        fmu.set(dict(settings))
        for row in rows:
            fmu.set(dict(zip(inputs, row, strict=False)))
            fmu.advance(float(fmu.description.defaultExperiment.stepSize))
            found.append(fmu.get(outputs))
        return found


if __name__ == "__main__":
    print(json.dumps(drive(sys.argv[1], *json.loads(Path(sys.argv[2]).read_text()))))
