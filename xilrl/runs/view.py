"""The plant's report view, which a run keeps so that its report needs no plant."""

from xilrl.protocol.view import PlantView
from xilrl.runs.archive import Versioned
from xilrl.runs.folder import Run

_FILE = "view.json"


class StoredView(Versioned):
    version: int = 1
    view: PlantView


def view_files(view: PlantView | None) -> dict[str, bytes]:
    """For `Run.create`."""
    return {_FILE: StoredView(view=view).model_dump_json(indent=1).encode()} if view else {}


def stored_view(run: Run) -> PlantView | None:
    path = run.folder / _FILE
    return StoredView.read(path, "Without it, the report follows the signature").view if path.exists() else None
