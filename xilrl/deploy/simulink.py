"""The `simulink` export: the C, a wrapper with an argument for each port, and a script that builds a masked block."""

from collections.abc import Iterator, Sequence

import numpy as np

from xilrl.deploy.a2l import WORD_BYTES, describe_block, describe_variable
from xilrl.deploy.block import Variable, memory_layout
from xilrl.deploy.c_project import c_files
from xilrl.deploy.package import Package
from xilrl.deploy.ports import Port, ports, tick_s, wrapper_layout, wrapper_sources
from xilrl.deploy.rig_variables import BLOCK, RIG
from xilrl.deploy.text import ascii_text, identifiers


def simulink_files(package: Package) -> dict[str, bytes]:
    shown = [port for port in ports(package) if not port.is_for_hosts]
    labelled = [port._replace(name=name) for port, name in zip(shown, identifiers(p.name for p in shown), strict=True)]
    inputs, outputs = ([port for port in labelled if port.causality == side] for side in ("input", "output"))
    sources = wrapper_sources(package) | _glue(package, inputs, outputs)
    compiled = [package.renamed(name) for name in sources if name.endswith(".c")]
    files = c_files(package) | package.c_files(sources)
    files[f"{package.prefix}_build.m"] = _script(package, inputs, outputs, compiled).encode()
    if package.trainable:
        files[package.renamed("xilrl_block.a2l")] = _a2l(package).encode()
    return files


def _glue(package: Package, inputs: Sequence[Port], outputs: Sequence[Port]) -> dict[str, str]:
    """Simulink keeps a frozen controller's memory in a work vector. A host has to find a trainable block by name."""
    words = wrapper_layout(package).itemsize // WORD_BYTES
    if package.trainable:
        memory, work, wrapper = "xilrl_wrapper xilrl_rig;", [], "&xilrl_rig"
    else:
        memory = f"typedef char the_work_vector_fits[(sizeof(xilrl_wrapper) == {WORD_BYTES * words}u) ? 1 : -1];"
        work, wrapper = ["void *work"], "(xilrl_wrapper *)work"
    arguments = [*work, *(f"double in_{port.name}" for port in inputs), *(f"double *out_{p.name}" for p in outputs)]
    start = f"void xilrl_simulink_start({', '.join(work) or 'void'})"
    step = "void xilrl_simulink_step(\n    " + ",\n    ".join(arguments) + ")"
    taken = "".join(f"    self->{port.member} = {_conversion(port)};\n" for port in inputs)
    given = "".join(f"    *out_{port.name} = (double)self->{port.member};\n" for port in outputs)
    header = f"""/* What the S-function calls. */
#ifndef XILRL_SIMULINK_H
#define XILRL_SIMULINK_H

{start};

{step};

#endif
"""
    source = f"""/* See xilrl_simulink.h. */
#include "xilrl_simulink.h"

#include "xilrl_wrapper.h"

{memory}

{start}
{{
    xilrl_wrapper_init({wrapper});
}}

{step}
{{
    xilrl_wrapper *const self = {wrapper};
{taken}    xilrl_wrapper_tick(self);
{given}}}
"""
    return {"xilrl_simulink.h": header, "xilrl_simulink.c": source}


def _conversion(port: Port) -> str:
    value = f"in_{port.name}"
    if port.kind == "boolean":
        return f"({value} != 0.0) ? 1u : 0u"
    if port.kind == "real":
        return f"(float){value}"
    return f"(({value} >= 0.0) && ({value} < 4294967295.0)) ? (uint32_t){value} : UINT32_MAX"


def _script(package: Package, inputs: Sequence[Port], outputs: Sequence[Port], compiled: Sequence[str]) -> str:
    name = package.prefix
    work = [] if package.trainable else [f"uint32 work1[{wrapper_layout(package).itemsize // WORD_BYTES}]"]
    arguments = [*work, *(f"double u{n + 1}" for n in range(len(inputs)))]
    arguments += [f"double y{n + 1}[1]" for n in range(len(outputs))]
    title = f"{name}: {'trainable RL block' if package.trainable else 'RL controller'}"
    labels = [
        f"port_label('{side}', {number}, '{port.name}');"
        for side, group in (("input", inputs), ("output", outputs))
        for number, port in enumerate(group, 1)
    ]
    about = [f"Policy {package.policy.hash}", *package.origin.lines()]
    meanings = [f"{port.name}: {port.meaning}" for port in (*inputs, *outputs)]
    comment = "".join(f"%   {ascii_text(line)}\n" for line in about)
    modules = " ".join(file.removesuffix(".c") for file in compiled)
    return f"""function {name}_build()
% Builds the S-function {name}_sfun, and the library {name}_library with its masked block, in this file's folder.
% MATLAB has not run this script. xilrl's tests run it in Octave, with Simulink's functions replaced by recorders.
%
{comment}
previous = cd(fileparts(mfilename('fullpath')));
restore = onCleanup(@() cd(previous));

def = legacy_code('initialize');
def.SFunctionName = '{name}_sfun';
def.HeaderFiles = {{'{name}_simulink.h'}};
def.SourceFiles = {{{", ".join(map(_quoted, compiled))}}};
def.InitializeConditionsFcnSpec = 'void {name}_simulink_start({", ".join(work)})';
def.OutputFcnSpec = 'void {name}_simulink_step({", ".join(arguments)})';
def.SampleTime = [{tick_s(package)!r} 0];
legacy_code('sfcn_cmex_generate', def);
legacy_code('compile', def);
legacy_code('sfcn_tlc_generate', def);
legacy_code('rtwmakecfg_generate', def);

labels = {_lines([f"disp('{name}');", *labels])};
about = {_lines([*about, "", *meanings])};

library = '{name}_library';
block = [library '/{name}'];
if bdIsLoaded(library)
    close_system(library, 0);
end
new_system(library, 'Library');
add_block('built-in/S-Function', block, 'FunctionName', def.SFunctionName, 'SFunctionModules', '{modules}', ...
    'Position', [50 50 450 {50 + 30 * max(len(inputs), len(outputs))}]);
set_param(block, 'Mask', 'on', 'MaskType', '{title}', 'MaskDisplay', labels, 'MaskDescription', about);
save_system(library);
open_system(library);
end
"""


def _quoted(text: str) -> str:
    return "'" + ascii_text(text).replace("'", "''") + "'"


def _lines(lines: Sequence[str]) -> str:
    return "strjoin({ ...\n" + ", ...\n".join(f"    {_quoted(line)}" for line in lines) + "}, char(10))"


def _offsets(record: np.dtype[np.void]) -> dict[str, int]:
    assert record.fields
    return {name: field[1] for name, field in record.fields.items()}


def _a2l(package: Package) -> str:
    """Addresses count from the start of the wrapper."""
    fields, symbol = _offsets(wrapper_layout(package)), f"{package.prefix}_rig"
    within = _offsets(memory_layout(package.policy, package.capacity))

    def entries() -> Iterator[str]:
        for port in ports(package):
            if port.of_block:
                continue
            member, _, index = port.member.removesuffix("]").partition("[")
            owner, _, inner = member.partition(".")
            address = fields[owner] + (within[inner] if inner else WORD_BYTES * int(index or 0))
            dtype = "f4" if port.kind == "real" else "u4"
            variable = Variable(port.name, dtype, (), port.meaning, writable=port.causality == "parameter")
            # A unit that the A2L cannot spell would not match the rig file's.
            unit = port.unit if ascii_text(port.unit) == port.unit else ""
            yield describe_variable(f"{package.prefix}.{RIG}", variable, address, f'"{symbol}.{port.member}" 0', unit)

    return describe_block(
        package.policy,
        fields[BLOCK],
        package.capacity,
        list(entries()),
        name=package.prefix,
        symbol=f"{symbol}.{BLOCK}",
        remarks=package.origin.lines(),
    )
