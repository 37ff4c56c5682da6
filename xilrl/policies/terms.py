"""An episode's reward terms, from what the plant reported and what the controller decided."""

import numpy as np

from xilrl.policies.controller import Decisions
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature


def source_columns(signature: Signature) -> list[int]:
    """Where each reward term stands in a row of the plant's own terms, the correction and the failure."""
    own = {term.name: column for column, term in enumerate(signature.plant_rewards)}
    ours = {"correction": len(own), "failure": len(own) + 1}
    return [own[term.name] if term.source == "plant" else ours[term.source] for term in signature.rewards]


def reward_terms(signature: Signature, reported: Floats, decisions: Decisions, failed: bool) -> Floats:
    correction = np.abs(decisions.wanted - decisions.applied).sum(axis=1)
    failure = np.zeros(len(reported))
    failure[-1:] = failed
    return np.column_stack([reported, correction, failure]).take(source_columns(signature), axis=1)
