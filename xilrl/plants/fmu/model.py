"""What an FMU says about itself. Reading it runs none of the FMU's code."""

import math
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from xilrl.errors import XilrlError

REAL_TYPES = ("Real", "Float32", "Float64")


class Variable(NamedTuple):
    name: str
    reference: int = -1
    type: str = "Real"
    """As in FMPy's `getReal` or `setInt32`."""
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    causality: str = "scenario"
    """FMI's, or "scenario" for a value that the FMU lacks."""
    takes_start: bool = True
    takes_steps: bool = True
    """Whether it may be set between steps."""
    is_array: bool = False


class Model(NamedTuple):
    path: Path
    version: int
    identifier: str
    guid: str
    variables: dict[str, Variable]
    start_time_s: float
    tolerance: float | None
    fixed_step_s: float | None
    """Set if the FMU can only take multiples of this step."""
    once_per_process: bool
    platforms: list[str]
    """Those it has binaries for."""
    runs_here: bool


def read_model(path: Path) -> Model:
    try:
        import fmpy
    except ImportError:
        raise XilrlError('FMU plants need FMPy; install it with: pip install "xilrl[fmu]"') from None
    if not path.is_file():
        raise XilrlError(f"there is no FMU at {path}; the key 'fmu' is relative to the plant description")
    try:
        # Many exporters break the schema in ways that do no harm.
        found = fmpy.read_model_description(path, validate=False)
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        version = int(found.fmiVersion[0])
        variables = {variable.name: _variable(variable, version) for variable in found.modelVariables}
    except Exception as error:  # FMPy raises plain Exception.
        raise XilrlError(f"{path} is not a readable FMU ({error}); export it again") from None
    if version == 1 or found.coSimulation is None:
        kind = "an FMI 1 FMU" if version == 1 else "not a co-simulation FMU"
        raise XilrlError(f"{path} is {kind}; export it for co-simulation with FMI 2 or 3")
    interface, experiment = found.coSimulation, found.defaultExperiment
    library = interface.modelIdentifier + fmpy.sharedLibraryExtension
    here = fmpy.platform if version == 2 else fmpy.platform_tuple
    folders = {name.split("/")[1] for name in names if name.startswith("binaries/") and name.count("/") > 1}
    return Model(
        path=path,
        version=version,
        identifier=interface.modelIdentifier,
        guid=found.guid,
        variables=variables,
        start_time_s=float((experiment and experiment.startTime) or 0),
        tolerance=float((experiment and experiment.tolerance) or 0) or None,
        fixed_step_s=float(interface.fixedInternalStepSize or 0) or None,
        once_per_process=bool(interface.canBeInstantiatedOnlyOncePerProcess),
        platforms=sorted(folders),
        runs_here=f"binaries/{here}/{library}" in names,
    )


def _variable(found: Any, version: int) -> Variable:
    def inherited(attribute: str) -> Any:
        return getattr(found, attribute) or getattr(found.declaredType, attribute, None)

    is_input = found.causality == "input"
    has_start = found.variability != "constant" and found.initial in ("exact", "approx")
    return Variable(
        name=found.name,
        reference=found.valueReference,
        type={2: "Integer", 3: "Int64"}.get(version, "") if found.type == "Enumeration" else found.type,
        unit=inherited("unit") or "",
        low=float(inherited("min") or -math.inf),
        high=float(inherited("max") or math.inf),
        causality=found.causality,
        takes_start=is_input or (has_start and found.causality != "structuralParameter"),
        takes_steps=is_input or (found.causality, found.variability) == ("parameter", "tunable"),
        is_array=bool(found.dimensions),
    )
