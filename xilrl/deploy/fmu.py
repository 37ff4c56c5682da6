"""The `fmu` export: the frozen block as an FMI 2.0 co-simulation FMU."""

import io
import warnings
import zipfile
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import SubElement, fromstring, indent, tostring

import fmpy
from fmpy import model_description as fmi

from xilrl.deploy.c_source import block_sources, fixed_sources
from xilrl.deploy.compiler import build_library, find_compiler
from xilrl.deploy.text import Signal, distinct, summary, xml_text
from xilrl.policies.inputs import INTEGRAL, LAST_ACTION, LOW_PASS, PREVIOUS, derivation_rules
from xilrl.protocol.policy import Policy
from xilrl.protocol.signature import Signature

_MODEL = "xilrl_policy"  # Also the prefix in c/xilrl_fmu.c.
_FLAGS = "0, or why the actions are at their fallback: 1 an input is not finite, 2 a result is not finite"
_TAKE_OVER = "While this is true, each sample is a first step, with no memory and from the actuators' present values"
_PRESENT = "Where the actuator of {} stands, for a take-over"
_OUTPUT = {"causality": "output", "variability": "discrete", "initial": "calculated"}
# Only false leaves out an attribute that FMI 2.0 allows for model exchange alone.
_variable = partial(fmi.ModelVariable, causality="input", canHandleMultipleSetPerTimeInstant=False)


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
    step_s, variables = repr(policy.signature.sample_time_s), _variables(policy.signature)
    # Outputs change only in a step, so they depend on no input directly.
    outputs = [fmi.Unknown(variable=output, dependencies=[]) for output in variables if output.causality == "output"]
    description = fmi.ModelDescription(
        fmiVersion="2.0",
        modelName=_MODEL,
        instantiationToken=policy.hash,
        description=f"Policy {policy.hash}, sampled every {step_s} s{_derived(policy.signature)}",
        generationTool="xilrl",
        coSimulation=fmi.CoSimulation(
            _MODEL, canHandleVariableCommunicationStepSize=True, canGetAndSetFMUstate=True, canSerializeFMUstate=True
        ),
        unitDefinitions=[fmi.Unit(unit) for unit in sorted({variable.unit for variable in variables} - {None})],
        logCategories=[fmi.Category("logStatusError")],
        defaultExperiment=fmi.DefaultExperiment(startTime="0", stepSize=step_s),
        modelVariables=variables,
        outputs=outputs,
        initialUnknowns=outputs,
    )
    fmi.write_model_description(description, written := io.BytesIO())
    root = fromstring(written.getvalue())
    listing = SubElement(next(root.iter("CoSimulation")), "SourceFiles")  # FMPy does not write these.
    for name in source_files:
        SubElement(listing, "File", name=name)
    indent(root)
    return bytes(tostring(root, "UTF-8", xml_declaration=True))


def _derived(signature: Signature) -> str:
    signals = "; ".join(summary(signal, signature) for signal in signature.observations if signal.derived)
    return xml_text(f". It derives and remembers these signals itself: {signals}") if signals else ""


def _remembers(signature: Signature) -> bool:
    """Whether a take-over has signals of the past to clear. A change is left out: it forgets in a step."""
    return any(rule.operation in (PREVIOUS, LOW_PASS, INTEGRAL) for rule in derivation_rules(signature))


def _needs_present(signature: Signature) -> set[int]:
    """The actions whose last value makes a difference to a step."""
    rules = derivation_rules(signature)
    return {
        *(index for index, action in enumerate(signature.actions) if action.rate_limit or action.hard_rate_limit),
        *(rule.left for rule in rules if rule.operation == LAST_ACTION),
        *(rule.right for rule in rules if rule.operation == INTEGRAL and rule.right >= 0),
    }


def _variables(signature: Signature) -> list[fmi.ModelVariable]:
    signals, first_present = _signals(signature), len(signature.measured) + len(signature.actions)
    wanted = [signal.name + "_present" * (index >= first_present) for index, signal in enumerate(signals)]
    *names, flags, take_over = distinct([*map(xml_text, wanted), "flags", "take_over"])
    variables, needed = [], _needs_present(signature)
    for index, (name, signal, start) in enumerate(zip(names, signals, _starts(signature), strict=True)):
        if index >= first_present and index - first_present not in needed:
            continue
        # No min and max: importers would enforce them, and an input may leave its range.
        kind = _OUTPUT if len(signature.measured) <= index < first_present else {"start": repr(start)}
        text = summary(signal, signature) if index < first_present else _PRESENT.format(signal.name)
        description, unit = xml_text(text), xml_text(signal.unit) or None
        variables.append(_variable(name, index, "Real", description=description, unit=unit, **kind))
    if needed or _remembers(signature):
        variables.append(
            _variable(take_over, 0, "Boolean", description=_TAKE_OVER, variability="discrete", start=False)
        )
    return [*variables, _variable(flags, 0, "Integer", description=_FLAGS, **_OUTPUT)]
