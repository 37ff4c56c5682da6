"""Checking that a plant has the figures that a user ranks by or requires."""

from collections.abc import Sequence

import numpy as np

from xilrl.config.requirements import Requirement
from xilrl.errors import XilrlError, suggest
from xilrl.launch.spec import RunSpec
from xilrl.plants.catalogue import users_code
from xilrl.plants.plant import Plant
from xilrl.runs.score import set_apart


def require_figures(spec: RunSpec, model: Plant, requirements: Sequence[Requirement], *others: str) -> None:
    """A plant names its metrics only in an episode, so it may have to take one step."""
    if not model.has_reference and (relative := [one for one in requirements if one.bound == "reference"]):
        raise XilrlError(f"{relative[0]}: {spec.config.plant.name} has no reference controller, so give a number")
    terms = [term.name for term in spec.signature.rewards]
    known = ["return", *terms]
    if unknown := [name for name in (*others, *(one.figure for one in requirements)) if name not in known]:
        with users_code("the plant failed"):
            model.reset(spec.schedule.validation_jobs(None, 0)[0].scenario)
            model.step(np.array([action.rest for action in model.signature.actions]))
            known += set_apart(model.metrics(), terms)
    for name in (name for name in unknown if name not in known):
        raise XilrlError(f"the plant has no metric or reward term '{name}': {suggest(name, known)}")
