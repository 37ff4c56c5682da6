"""Writes the key tables of config.md from the schema: `make docs`.

The docstrings are read from the source here. pydantic could do it, but then every command would pay for it.
"""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from xilrl.config import pretraining
from xilrl.config import schema as config
from xilrl.protocol.record import Settings

PAGE = Path(__file__).with_name("config.md")
MARK = "<!-- `make docs` writes the rest from the docstrings in xilrl/config/schema.py and pretraining.py. -->"


class Section(NamedTuple):
    title: str
    tables: dict[str, type[Settings]]
    """By the prefix of their keys."""


SECTIONS = [
    Section("The task", {"": config.Config, "plant.": config.PlantChoice, "episodes.": config.Episodes}),
    Section("Validation", {"validation.": config.Validation}),
    Section("Stopping and saving", {"stop.": config.Stop, "checkpoints.": config.Checkpoints}),
    Section("All algorithms", {"algorithm.": config.AlgorithmBase}),
    Section("PPO", {"algorithm.": config.Ppo}),
    Section("DDPG and TD3", {"algorithm.": config.OffPolicy}),
    Section("The twin", {"twin.": config.TwinSettings}),
    Section("The fleet", {"fleet.": config.FleetSettings}),
    Section("Pretraining", {"pretrain.": pretraining.Pretraining, "pretrain.time.": pretraining.TimeColumn}),
    Section("Recorded channels", {"pretrain.channels.<signal>.": pretraining.ChannelMapping}),
]
_KINDS = {"integer": "integer", "number": "number", "string": "text", "boolean": "boolean"}
_LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def page() -> str:
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return introduction + "\n\n".join([MARK, *map(_section, SECTIONS)]) + "\n"


def meanings(model: type[Settings]) -> dict[str, str]:
    """The docstring under each key that `model` itself declares."""
    body = ast.parse(inspect.getsource(model)).body[0].body
    return {
        key.target.id: " ".join(below.value.value.split())
        for key, below in pairwise(body)
        if isinstance(key, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _section(section: Section) -> str:
    notes = [" ".join(model.__doc__.split()) for model in section.tables.values() if model.__doc__]
    rows = [row for prefix, model in section.tables.items() for row in _rows(prefix, model)]
    table = "\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows])
    return "\n\n".join([f"## {section.title}", *notes, table])


def _rows(prefix: str, model: type[Settings]) -> Iterator[str]:
    if model is config.AlgorithmBase:  # Each algorithm declares `name`, with only its own as the value.
        choices = _kind({"enum": list(config.ALGORITHMS)})
        yield f"| `{prefix}name` | {choices} | {_default(config.Ppo, 'name')} | {meanings(config.Ppo)['name']} |"
    schemas = model.model_json_schema()["properties"]
    for key, meaning in meanings(model).items():
        if (model, key) != (config.Ppo, "name"):
            yield f"| `{prefix}{key}` | {_kind(schemas[key])} | {_defaults(model, key)} | {meaning} |"


def _defaults(model: type[Settings], key: str) -> str:
    """The key's default, and those of the algorithms that have another."""
    usual, others = _default(model, key), {}
    for name, algorithm in config.ALGORITHMS.items():
        if issubclass(algorithm, model) and (own := _default(algorithm, key)) != usual:
            others.setdefault(own, []).append(name.upper())
    return "; ".join([usual, *(f"{' and '.join(names)} {value}" for value, names in others.items())])


def _default(model: type[Settings], key: str) -> str:
    value = model.model_fields[key].get_default(call_default_factory=True)
    return "unset" if value is None else "empty" if value in ({}, []) else f"`{json.dumps(value)}`"


def _kind(schema: dict[str, Any]) -> str:
    """A JSON schema in words, with its limits."""
    if "anyOf" in schema:
        return " or ".join(_kind(choice) for choice in schema["anyOf"] if choice.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in schema["enum"])
    if schema.get("type") == "array":
        length = f"{schema.get('minItems', 0)} to {schema['maxItems']} × " if "maxItems" in schema else ""  # noqa: RUF001
        return f"list of {length}{_kind(schema['items'])}"
    if "$ref" in schema or schema["type"] == "object":
        values = schema.get("additionalProperties")
        return f"table of {_kind(values)}" if isinstance(values, dict) and "type" in values else "table"
    limits = ", ".join(f"{sign} {schema[limit]:,}" for limit, sign in _LIMITS.items() if limit in schema)
    return f"{_KINDS[schema['type']]} {limits}".strip()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
