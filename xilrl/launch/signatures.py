"""Holding one signature against another."""

from xilrl.errors import XilrlError
from xilrl.protocol.policy import Policy
from xilrl.protocol.signature import Signature


def require_match(expected: Signature, offered: Signature, complaint: str) -> None:
    _refuse(expected.mismatches(offered), complaint)


def carried(old: Signature, new: Signature, complaint: str) -> Signature:
    _refuse(old.obstacles(new), complaint)
    return old.carried_to(new)


def carried_policy(policy: Policy, signature: Signature, complaint: str) -> Policy:
    """`policy` for a plant whose signals may have another order and other ranges."""
    if not policy.signature.mismatches(signature):
        return policy
    from xilrl.policies.conversion import converted

    return converted(policy, carried(policy.signature, signature, complaint))


def _refuse(problems: list[str], complaint: str) -> None:
    if problems:
        raise XilrlError("\n  ".join([f"{complaint}:", *problems[:20]]))
