"""The `fmu` export: the frozen block as an FMI 2.0 co-simulation FMU."""

import io
import warnings
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import fmpy

from xilrl.deploy.c_source import block_sources, fixed_sources
from xilrl.deploy.compiler import build_library, find_compiler
from xilrl.deploy.text import Signal, distinct, summary, xml_text
from xilrl.protocol.policy import Policy
from xilrl.protocol.signature import Signature

_MODEL = "xilrl_policy"  # Also the prefix in c/xilrl_fmu.c.
_FLAGS = "0, or why the actions are at their fallback: 1 an input is not finite, 2 a result is not finite"
_TAKE_OVER = "While this is true, each sample is a first step that starts from the actuators' present values"


def fmu_files(policy: Policy) -> dict[str, bytes]:
    sources = block_sources(policy, trainable=False) | fixed_sources("xilrl_fmu.c")
    sources["xilrl_starts.h"] = "".join(f"{start!r},\n" for start in _starts(policy.signature)).encode()
    members = {
        "modelDescription.xml": _model_description(policy, [name for name in sources if name.endswith(".c")]),
        **{f"sources/{name}": content for name, content in sources.items()},
        **_binary(sources),
    }
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as fmu:
        for name, content in members.items():
            # Without a date, one policy gives one file.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            fmu.writestr(member, content, zipfile.ZIP_DEFLATED)
    return {f"{_MODEL}.fmu": archive.getvalue()}


def _binary(sources: dict[str, bytes]) -> dict[str, bytes]:
    if find_compiler() is None:
        warnings.warn(
            "no C compiler was found, so the FMU holds only sources: "
            f"let the importing tool build them, or run 'fmpy compile {_MODEL}.fmu'",
            stacklevel=1,
        )
        return {}
    # The standard leaves its headers to whoever compiles the sources.
    headers = Path(fmpy.__file__).parent / "c-code"
    with TemporaryDirectory() as folder:
        library = Path(folder, _MODEL + fmpy.sharedLibraryExtension)
        # Hidden, so that two of these FMUs in one process each call their own block.
        build_library(sources, library, [f"-I{headers}", "-DDISABLE_PREFIX", "-fvisibility=hidden"])
        return {f"binaries/{fmpy.platform}/{library.name}": library.read_bytes()}


def _signals(signature: Signature) -> list[Signal]:
    """In the order of their value references. The actions come again, as their actuators' present values."""
    return [*signature.measured, *signature.actions, *signature.actions]


def _starts(signature: Signature) -> list[float]:
    centres = [sum(signal.range) / 2 for signal in signature.measured]
    return [*centres, *[action.rest for action in signature.actions] * 2]


def _model_description(policy: Policy, source_files: list[str]) -> bytes:
    signature = policy.signature
    root = Element(
        "fmiModelDescription",
        fmiVersion="2.0",
        modelName=_MODEL,
        guid=policy.hash,
        description=f"Policy {policy.hash}, sampled every {signature.sample_time_s!r} s",
        generationTool="xilrl",
        variableNamingConvention="flat",
    )
    interface = SubElement(
        root,
        "CoSimulation",
        modelIdentifier=_MODEL,
        canHandleVariableCommunicationStepSize="true",
        canGetAndSetFMUstate="true",
        canSerializeFMUstate="true",
    )
    listing = SubElement(interface, "SourceFiles")
    listing.extend(Element("File", name=name) for name in source_files)
    signals = _signals(signature)
    if units := sorted({xml_text(signal.unit) for signal in signals if signal.unit}):
        SubElement(root, "UnitDefinitions").extend(Element("Unit", name=unit) for unit in units)
    SubElement(SubElement(root, "LogCategories"), "Category", name="logStatusError")
    SubElement(root, "DefaultExperiment", startTime="0", stepSize=repr(signature.sample_time_s))
    SubElement(root, "ModelVariables").extend(variables := _variables(signature))
    structure = SubElement(root, "ModelStructure")
    # Indices count from 1. Outputs change only in a step, so they depend on no input directly.
    outputs = [index for index, variable in enumerate(variables, 1) if variable.get("causality") == "output"]
    for section in ("Outputs", "InitialUnknowns"):
        unknowns = (Element("Unknown", index=str(index), dependencies="") for index in outputs)
        SubElement(structure, section).extend(list(unknowns))
    indent(root)
    return bytes(tostring(root, "UTF-8", xml_declaration=True))


def _variables(signature: Signature) -> list[Element]:
    """Only a rate limit needs to know where its actuator stands."""
    signals, first_present = _signals(signature), len(signature.measured) + len(signature.actions)
    wanted = [signal.name + "_present" * (index >= first_present) for index, signal in enumerate(signals)]
    *names, flags, take_over = distinct([*map(xml_text, wanted), "flags", "take_over"])
    output = {"causality": "output", "variability": "discrete", "initial": "calculated"}
    variables = []
    for index, (name, signal, start) in enumerate(zip(names, signals, _starts(signature), strict=True)):
        is_input = not len(signature.measured) <= index < first_present
        if index >= first_present and not signature.actions[index - first_present].rate_limit:
            continue
        variable = _variable(name, index, summary(signal), {"causality": "input"} if is_input else output)
        # No min and max: importers would enforce them, and an input may leave its range.
        unit = {"unit": xml_text(signal.unit)} if signal.unit else {}
        SubElement(variable, "Real", unit | ({"start": repr(start)} if is_input else {}))
        variables.append(variable)
    if len(variables) > first_present:
        variables.append(_variable(take_over, 0, _TAKE_OVER, {"causality": "input", "variability": "discrete"}))
        SubElement(variables[-1], "Boolean", start="false")
    variables.append(_variable(flags, 0, _FLAGS, output))
    SubElement(variables[-1], "Integer")
    return variables


def _variable(name: str, reference: int, description: str, kind: dict[str, str]) -> Element:
    attributes = {"name": name, "valueReference": str(reference), "description": xml_text(description)}
    return Element("ScalarVariable", attributes | kind)
