"""A policy as files for another tool chain."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, get_args

from xilrl.errors import XilrlError, suggest
from xilrl.protocol.policy import Policy

Format = Literal["c", "fmu", "onnx", "tflite"]
FORMATS: tuple[Format, ...] = get_args(Format)


def export_policy(policy: Policy, format: Format, folder: Path, *, trainable: bool = False) -> list[Path]:
    """Write `policy` into `folder` and return the new files: all of them or none, and never over another.

    `trainable` gives the RL block for rigs in place of the frozen C controller.
    """
    if format not in FORMATS:
        raise XilrlError(f"unknown export format '{format}': {suggest(format, FORMATS)}")
    if trainable and format != "c":
        raise XilrlError(f"only the format 'c' can be trainable: export '{format}' without that option")
    if not policy.signature.measured:
        raise XilrlError("the policy measures nothing, and an export needs at least one input")
    files = _render(policy, format, trainable)
    return _write({folder / name: content for name, content in files.items()}, folder)


def _render(policy: Policy, format: Format, trainable: bool) -> dict[str, bytes]:
    if format == "c":
        from xilrl.deploy.c_project import c_files

        return c_files(policy, trainable)
    with _needing_extra(format):
        if format == "fmu":
            from xilrl.deploy.fmu import fmu_files as files
        elif format == "onnx":
            from xilrl.deploy.onnx_model import onnx_files as files
        else:
            from xilrl.deploy.tflite_model import tflite_files as files
    return files(policy)


@contextmanager
def _needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise XilrlError(
            f"the format '{extra}' needs a library that cannot be imported ({error}): pip install 'xilrl[{extra}]'"
        ) from error


def _write(files: dict[Path, bytes], folder: Path) -> list[Path]:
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
