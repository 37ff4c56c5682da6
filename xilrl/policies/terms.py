"""An episode's reward terms, from what the plant reported and what the controller decided."""

import numpy as np

from xilrl.policies.controller import Decisions
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature


def reward_terms(signature: Signature, reported: Floats, decisions: Decisions, failed: bool) -> Floats:
    sources = np.array([term.source for term in signature.rewards])
    terms = np.zeros((len(reported), len(sources)))
    terms[:, sources == "plant"] = reported
    terms[:, sources == "correction"] = np.abs(decisions.wanted - decisions.applied).sum(axis=1, keepdims=True)
    terms[-1:, sources == "failure"] = failed
    return terms
