"""The `fmu` export: the frozen controller or the trainable block, for co-simulation."""

import io
import math
import zipfile
from dataclasses import replace

from xilrl.deploy.c_source import fixed_sources
from xilrl.deploy.fmu_binaries import binaries
from xilrl.deploy.fmu_description import Version, fmu_variables, xml_files
from xilrl.deploy.package import Package
from xilrl.deploy.ports import wrapper_sources

_BUFFERED_S, _FEWEST_ROWS, _MOST_ROWS = 2.0, 64, 1000
"""Each value in the ring is an output that the importer has to carry, and a minion fetches the rows as they come."""


def fmu_files(package: Package, version: Version = 2) -> dict[str, bytes]:
    rows = math.ceil(_BUFFERED_S / package.signature.sample_time_s)
    package = replace(package, capacity=min(max(rows, _FEWEST_ROWS), _MOST_ROWS))
    # Instances share no state, so a frozen one has no A2L variables.
    texts = wrapper_sources(package, may_calibrate=False) | fixed_sources("xilrl_fmu.h", f"xilrl_fmi{version}.c")
    sources = package.c_files(texts | {"xilrl_model.h": _model_header(package, version)})
    members = {
        **xml_files(package, version, [name for name in sources if name.endswith(".c")]),
        **{f"sources/{name}": content for name, content in sources.items()},
        **binaries(sources, package.model, version),
    }
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as fmu:
        for name, content in members.items():
            # Without a date, one policy gives one file.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            fmu.writestr(member, content, zipfile.ZIP_DEFLATED)
    return {f"{package.model}.fmu": archive.getvalue()}


def _model_header(package: Package, version: Version) -> str:
    rows = [
        f"{{AS_{kind.upper()}, {reference}u, {port.size}u, offsetof(xilrl_wrapper, {port.member}), "
        f"{port.kind == 'real':d}, {port.causality == 'output':d}, "
        f"{0.0 if port.is_for_hosts else float(port.start)!r}}}"  # type: ignore[arg-type]
        for port, kind, reference in fmu_variables(package, version)
    ]
    table = ", \\\n    ".join(rows)
    return (
        "/* This FMU's name, and its variables as xilrl_fmu.h takes them. */\n"
        f"#define XILRL_FMU_PREFIX {package.model}_\n#define XILRL_FMU_VARIABLES \\\n    {table}\n"
    )
