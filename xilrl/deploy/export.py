"""A policy as files for another tool chain."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, get_args

from xilrl.deploy.c_project import c_files
from xilrl.deploy.package import Package
from xilrl.deploy.simulink import simulink_files
from xilrl.errors import XilrlError, suggest
from xilrl.protocol.policy import Policy

Format = Literal["c", "simulink", "fmu", "onnx", "tflite"]
FORMATS: tuple[Format, ...] = get_args(Format)


def export_policy(
    policy: Policy, format: Format, folder: Path, *, fmi: int | None = None, **details: Any
) -> list[Path]:
    """`details` are the other fields of a `Package`."""
    return write_files(render(Package(policy, **details), format, fmi), folder)


def render(package: Package, format: Format, fmi: int | None = None) -> dict[str, bytes]:
    if format not in FORMATS:
        raise XilrlError(f"unknown export format '{format}': {suggest(format, FORMATS)}")
    if package.trainable and format in ("onnx", "tflite"):
        raise XilrlError(f"only 'c', 'simulink' and 'fmu' can be trainable: export '{format}' without that option")
    if fmi is not None and (format != "fmu" or fmi not in (2, 3)):
        raise XilrlError("--fmi goes with the format 'fmu', and is 2 or 3")
    if not package.signature.measured:
        raise XilrlError("the policy measures nothing, and an export needs at least one input")
    if format == "c":
        return c_files(package)
    if format == "simulink":
        return simulink_files(package)
    with _needing_extra(format):
        if format == "fmu":
            from xilrl.deploy.fmu import fmu_files

            return fmu_files(package, 3 if fmi == 3 else 2)
        if format == "onnx":
            from xilrl.deploy.onnx_model import onnx_files as files
        else:
            from xilrl.deploy.tflite_model import tflite_files as files
    return files(package)


@contextmanager
def _needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise XilrlError(
            f"the format '{extra}' needs a library that cannot be imported ({error}): pip install 'xilrl[{extra}]'"
        ) from error


def write_files(contents: dict[str, bytes], folder: Path) -> list[Path]:
    """All of them or none, and never over another."""
    files = {folder / name: content for name, content in contents.items()}
    written: list[Path] = []
    try:
        if taken := [path.name for path in files if path.exists()]:
            raise XilrlError(f"{folder} already holds {', '.join(taken)}: choose another folder, or remove them")
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            with path.open("xb") as file:
                written.append(path)
                file.write(content)
    except OSError as error:
        for path in written:
            with suppress(OSError):
                path.unlink()
        raise XilrlError(f"cannot export to {folder} ({error}): choose another folder") from None
    return written
