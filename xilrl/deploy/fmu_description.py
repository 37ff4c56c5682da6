"""An FMU's variables with their value references, and its XML files, in FMI 2.0 and 3.0."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from xilrl.deploy.package import Package
from xilrl.deploy.ports import Kind, Port, ports, tick_s
from xilrl.deploy.text import distinct, summary, xml_text

Version = Literal[2, 3]

_TYPES: dict[Version, dict[Kind, str]] = {
    2: {"real": "Real", "integer": "Integer", "boolean": "Boolean"},
    3: {"real": "Float64", "word": "UInt32", "integer": "Int32", "boolean": "Boolean"},
}


class FmuVariable(NamedTuple):
    port: Port
    kind: Kind
    """As the importer sees it. FMI 2.0's Integer is signed, so there a word is a Real, which holds it exactly."""
    reference: int


def fmu_variables(package: Package, version: Version) -> list[FmuVariable]:
    """FMI 2.0 counts each type and each element. FMI 3.0 counts variables, after the time."""
    found, taken = [], Counter[Kind]()
    for number, port in enumerate(ports(package), 1):
        kind = "real" if (version, port.kind) == (2, "word") else port.kind
        found.append(FmuVariable(port, kind, taken[kind] if version == 2 else number))
        taken[kind] += port.size
    return found


def xml_files(package: Package, version: Version, source_files: list[str]) -> dict[str, bytes]:
    variables = fmu_variables(package, version)
    *names, time = distinct([*(xml_text(variable.port.name) for variable in variables), "time"])
    variables = [one._replace(port=one.port._replace(name=name)) for one, name in zip(variables, names, strict=True)]
    root = Element("fmiModelDescription", _heading(package, version))
    state = "State" if version == 3 else "state"
    abilities = ["canHandleVariableCommunicationStepSize", f"canGetAndSetFMU{state}", f"canSerializeFMU{state}"]
    interface = SubElement(root, "CoSimulation", dict.fromkeys(abilities, "true"), modelIdentifier=package.model)
    if units := sorted({xml_text(variable.port.unit) for variable in variables} - {""}):
        SubElement(root, "UnitDefinitions").extend(Element("Unit", name=unit) for unit in units)
    SubElement(SubElement(root, "LogCategories"), "Category", name="logStatusError")
    SubElement(root, "DefaultExperiment", startTime="0", stepSize=repr(tick_s(package)))
    listing, structure = SubElement(root, "ModelVariables"), SubElement(root, "ModelStructure")
    # Outputs change only in a step, so they depend on no input directly and close no algebraic loop.
    if version == 2:
        SubElement(interface, "SourceFiles").extend(Element("File", name=name) for name in source_files)
        listing.extend(scalar for variable in variables for scalar in _scalars(variable))
        outputs = [str(index) for index, scalar in enumerate(listing, 1) if scalar.get("causality") == "output"]
        for group in ("Outputs", "InitialUnknowns"):
            SubElement(structure, group).extend(Element("Unknown", index=at, dependencies="") for at in outputs)
        return {"modelDescription.xml": _serialised(root)}
    SubElement(listing, "Float64", name=time, valueReference="0", causality="independent", variability="continuous")
    listing.extend(map(_variable, variables))
    outputs = [str(variable.reference) for variable in variables if variable.port.causality == "output"]
    for group in ("Output", "InitialUnknown"):
        structure.extend(Element(group, valueReference=at, dependencies="") for at in outputs)
    return {"modelDescription.xml": _serialised(root), "sources/buildDescription.xml": _build(package, source_files)}


def _heading(package: Package, version: Version) -> dict[str, str]:
    signature, policy_hash = package.signature, package.policy.hash
    sentences = [f"Policy {policy_hash}, sampled every {signature.sample_time_s!r} s", *package.origin.lines()]
    if derived := "; ".join(summary(signal, signature) for signal in signature.observations if signal.derived):
        sentences.append(f"It derives and remembers these signals itself: {derived}")
    return {
        "fmiVersion": f"{version}.0",
        "modelName": package.model,
        "guid" if version == 2 else "instantiationToken": policy_hash,
        "description": xml_text(". ".join(sentences)),
        "generationTool": package.origin.tool,
        # From structured names an importer can tell a block's arrays. A frozen controller has its user's names.
        "variableNamingConvention": "structured" if package.trainable else "flat",
    }


def _attributes(variable: FmuVariable) -> dict[str, str]:
    """No min and max: importers would enforce them, and an input may leave its range."""
    port = variable.port
    if port.causality == "parameter":
        variability = "tunable"
    else:
        variability = "continuous" if (port.causality, port.kind) == ("input", "real") else "discrete"
    return {"causality": port.causality, "variability": variability, "description": xml_text(port.meaning)}


def _unit(port: Port) -> dict[str, str]:
    return {"unit": xml_text(port.unit)} if port.unit else {}


def _starts(port: Port) -> list[str]:
    values = np.broadcast_to(port.start, port.shape).ravel()
    if port.kind == "real":
        return [repr(value) for value in values.astype(np.float32).tolist()]
    return [str(bool(value)).lower() if port.kind == "boolean" else str(int(value)) for value in values]


def _scalars(variable: FmuVariable) -> Iterator[Element]:
    port, attributes = variable.port, _attributes(variable)
    for number, (place, start) in enumerate(zip(np.ndindex(port.shape), _starts(port), strict=True)):
        name = port.name + (f"[{','.join(str(index + 1) for index in place)}]" if place else "")
        scalar = Element("ScalarVariable", {"name": name, "valueReference": str(variable.reference + number)})
        scalar.attrib |= attributes
        attributes.pop("description", None)  # Once is enough for an array.
        begins = {} if port.causality == "output" else {"start": start}
        SubElement(scalar, _TYPES[2][variable.kind], _unit(port) | begins)
        yield scalar


def _variable(variable: FmuVariable) -> Element:
    port = variable.port
    element = Element(_TYPES[3][variable.kind], {"name": port.name, "valueReference": str(variable.reference)})
    element.attrib |= _attributes(variable) | _unit(port)
    if port.causality != "output":
        element.set("start", " ".join(_starts(port)))
    element.extend(Element("Dimension", start=str(length)) for length in port.shape)
    return element


def _build(package: Package, source_files: list[str]) -> bytes:
    root = Element("fmiBuildDescription", fmiVersion="3.0")
    files = SubElement(SubElement(root, "BuildConfiguration", modelIdentifier=package.model), "SourceFileSet")
    files.set("language", "C99")
    files.extend(Element("SourceFile", name=name) for name in source_files)
    return _serialised(root)


def _serialised(root: Element) -> bytes:
    indent(root)
    return bytes(tostring(root, "UTF-8", xml_declaration=True))
