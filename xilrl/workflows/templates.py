"""Files for users to start from."""

import json
from pathlib import Path

from xilrl.config.loading import preset_file
from xilrl.disk import write_new


def init(preset: str, folder: str | Path = ".") -> list[Path]:
    """Write a preset's commented config, and its plant file if it has one. Returns the files."""
    source = preset_file(preset)
    text = source.read_text(encoding="utf-8").replace('"gym:ID"', json.dumps(preset))
    files = {Path(folder) / source.name: text}
    if (plant := source.with_name(f"{source.stem.replace('-', '_')}.py")).exists():
        files[Path(folder) / plant.name] = plant.read_text(encoding="utf-8")
    return write_new(files)
