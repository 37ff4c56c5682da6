"""Telling whether a plant is still the same: by what its files mean, not by where they lie or how they are laid out."""

import ast
import gc
import hashlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from threading import Lock

from xilrl.disk import read_toml
from xilrl.errors import XilrlError

_NOT_THE_MODEL = ("fmu", "timeout_s")
_parsing = Lock()


def of_python(file: Path, class_name: str) -> str:
    """The class's file and, however indirectly, the modules that it imports from its folder."""
    root = file.resolve().parent
    meanings: dict[Path, object] = {}
    pending = [file.resolve()]
    while pending:
        if (path := pending.pop()) not in meanings:
            try:
                tree = _parsed(path.read_bytes())
            except (SyntaxError, ValueError):  # Python cannot import it either, so it is no part of the plant.
                continue
            meanings[path] = _meaning(tree)
            pending += _imported(tree, path, root)
    own = meanings.pop(file.resolve(), None)
    modules = sorted((path.relative_to(root).as_posix(), meaning) for path, meaning in meanings.items())
    return digest([class_name, own, modules])


def of_fmu(description: Path) -> str:
    """The description, and the checksums of all that the FMU holds. The dates in its archive do not count."""
    settings = read_toml(description)
    fmu = description.parent / str(settings.get("fmu"))
    try:
        with zipfile.ZipFile(fmu) as archive:
            members = {member.filename: (member.file_size, member.CRC) for member in archive.infolist()}
    except (OSError, zipfile.BadZipFile) as error:
        raise XilrlError(f"{fmu} is not a readable FMU ({error}); export it again") from None
    return digest([{key: value for key, value in settings.items() if key not in _NOT_THE_MODEL}, members])


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _parsed(source: bytes) -> ast.Module:
    """Python 3.11 raises a `SystemError` if a garbage collection lets another thread parse meanwhile."""
    with _parsing:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(source)
        finally:
            if collecting:
                gc.enable()


def _meaning(tree: ast.AST) -> list[str]:
    """Unlike `ast.dump`, this leaves out empty fields, in which versions of Python differ."""
    words: list[str] = []
    pending: list[object] = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, ast.AST):
            fields = {name: _effective(value) for name, value in ast.iter_fields(item)}
            fields = {name: value for name, value in fields.items() if value is not None and value != []}
            words.append(f"{type(item).__name__}({','.join(fields)})")
            pending += fields.values()
        elif isinstance(item, list):
            words.append(f"[{len(item)}]")
            pending += item
        else:
            words.append(ascii(item))
    return words


def _effective(field: object) -> object:
    return [node for node in field if not _is_inert(node)] if isinstance(field, list) else field


def _is_inert(node: object) -> bool:
    """A docstring changes no episode, and a run must resume with more patience or with other guards."""
    match node:
        case ast.Expr(ast.Constant(str())) | ast.Assign([ast.Name("hang_after_s" | "guards")]):
            return True
    return False


def _imported(tree: ast.AST, file: Path, root: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _modules(root, alias.name)
        elif isinstance(node, ast.ImportFrom) and node.level < len(file.relative_to(root).parts):
            folder = file.parents[node.level - 1] if node.level else root
            for alias in node.names:
                yield from _modules(folder, f"{node.module}.{alias.name}" if node.module else alias.name)


def _modules(folder: Path, dotted_name: str) -> Iterator[Path]:
    """Importing `a.b` runs the files of both `a` and `a.b`."""
    for part in dotted_name.split("."):
        candidates = folder / part / "__init__.py", folder / f"{part}.py"
        yield from [path for path in candidates if path.is_file()][:1]
        folder /= part
