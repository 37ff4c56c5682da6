import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("cart.c")
VARIABLES = [
    ("force", 'causality="input"', 'unit="N" start="0"'),
    ("cart.speed", 'causality="output" initial="exact"', 'unit="m.s-1" start="0"'),
    ("cart.mass", 'causality="parameter" variability="fixed"', 'unit="kg" start="2" min="0.1"'),
    ("target", 'causality="input"', 'unit="m/s" start="0"'),
    ("seen_target", 'causality="output"', 'unit="m/s"'),
    ("fault", 'causality="parameter" variability="fixed"', 'start="0"'),
    ("gear", 'causality="input" variability="discrete"', 'start="1" min="1" max="500"'),
    ("reverse", 'causality="input" variability="discrete"', 'start="false"'),
]


def model_description(version):
    lines = []
    for reference, (name, role, typed) in enumerate(VARIABLES):
        kind = {2: ("Real", "Integer"), 3: ("Float64", "Int32")}[version][name in ("fault", "gear")]
        kind = "Boolean" if name == "reverse" else kind
        head = f'name="{name}" valueReference="{reference}" {role}'
        nested = f"<ScalarVariable {head}><{kind} {typed}/></ScalarVariable>"
        lines.append(nested if version == 2 else f"<{kind} {head} {typed}/>")
    token = "guid" if version == 2 else "instantiationToken"
    return (
        f'<fmiModelDescription fmiVersion="{version}.0" modelName="cart" {token}="cart">'
        f'<CoSimulation modelIdentifier="cart"/><ModelVariables>{"".join(lines)}</ModelVariables>'
        "<ModelStructure/></fmiModelDescription>"
    )


def build_cart(path, version, compiler, binary):
    """`binary` is the library's place in the FMU's folder `binaries`."""
    from fmpy.fmi2 import FMU2Slave
    from fmpy.fmi3 import FMU3Slave

    source, interface = SOURCE.read_text(), {2: FMU2Slave, 3: FMU3Slave}[version]
    # FMPy insists on every function of the standard.
    rest = [name for name in dir(interface) if name.startswith(f"fmi{version}") and not re.search(rf"{name}\b", source)]
    code = source + "".join(f"int {name}(void) {{ return 0; }}\n" for name in rest)
    library = path.with_name(Path(binary).name)
    command = [compiler, "-shared", "-fPIC", f"-DFMI={version}", "-o", library, "-xc", "-"]
    subprocess.run(command, input=code, text=True, check=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("modelDescription.xml", model_description(version))
        archive.write(library, f"binaries/{binary}")


@pytest.fixture(scope="session")
def cart_fmus(tmp_path_factory):
    fmpy = pytest.importorskip("fmpy")
    if not shutil.which("gcc"):
        pytest.skip("the test FMUs are built with gcc")
    folder = tmp_path_factory.mktemp("fmus")
    for version, platform in ((2, fmpy.platform), (3, fmpy.platform_tuple)):
        build_cart(folder / f"cart{version}.fmu", version, "gcc", f"{platform}/cart{fmpy.sharedLibraryExtension}")
    return folder
