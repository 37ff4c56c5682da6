import contextlib

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import job, random_policy, slider_episode, slider_task
from tests.slider import SIGNATURE
from xilrl.plants.cycles.library import load_cycle
from xilrl.protocol import messages as m

RESULT = m.Result(id="a", job="run-1", policy_hash="f00d", spooled=False, episode=slider_episode())
MESSAGES = [
    m.Hello(instance="i", stage="mil", run="run", signature=SIGNATURE, working=("run-1",), spooled={"a": "run-2"}),
    m.Welcome(task=slider_task(), resend=("a",)),
    m.Assignment(job=job(random_policy(), drive=load_cycle("us06")), policy_hash="f00d", spool_after_s=2),
    RESULT,
    m.Failure(job=None, traceback="Zündaussetzer"),
    m.Receipt(result="a"),
    m.Refusal(reason="no"),
]


def tampered(message, change):
    fields = msgpack.unpackb(m.encode(message))
    change(fields)
    return msgpack.packb(fields)


@pytest.mark.parametrize("message", MESSAGES, ids=lambda message: type(message).__name__)
def test_a_message_survives_the_wire(message):
    np.testing.assert_equal(m.decode(m.encode(message)).model_dump(), message.model_dump())


def test_a_policy_keeps_its_hash_on_the_wire():
    assert m.decode(m.encode(MESSAGES[2])).job.policy.hash == random_policy().hash != random_policy(seed=1).hash


@given(st.sampled_from(MESSAGES), st.data())
def test_damaged_bytes_decode_or_are_refused(message, data):
    content = bytearray(m.encode(message)[: data.draw(st.integers(1, 3000))])
    for _ in range(data.draw(st.integers(0, 4))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(m.MalformedMessageError):
        assert isinstance(m.decode(bytes(content)), m.Message)


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(st.sampled_from(MESSAGES), ANYTHING, st.data())
def test_any_value_in_any_field_decodes_or_is_refused(message, value, data):
    def change(fields):
        key = data.draw(st.sampled_from(sorted(fields)))
        deeper = isinstance(fields[key], dict) and fields[key] and data.draw(st.integers(0, 3))
        change(fields[key]) if deeper else fields.update({key: value})

    with contextlib.suppress(m.MalformedMessageError):
        assert isinstance(m.decode(tampered(message, change)), m.Message)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda f: f["episode"]["terms"].update(data=np.full(6, np.nan).tobytes()), "terms: .* not finite"),
        (lambda f: f["episode"].update(metrics={"nox": float("inf")}), "finite"),
        (lambda f: f["episode"]["applied"].update(shape=[2**40, 1]), "applied"),
        (lambda f: f["episode"]["applied"].update(dtype="object"), "must be float64"),
        (lambda f: f["episode"]["applied"].update(shape=[1, 3]), "number of steps"),
        (lambda f: f.update(id="../../etc/passwd"), "id"),
        (lambda f: f.update(type="pickle"), "unknown message type"),
        (lambda f: f.update(job=[0] * 10_001), "limits"),
    ],
)
def test_a_bad_result_is_refused_by_name(change, complaint):
    with pytest.raises(m.MalformedMessageError, match=complaint):
        m.decode(tampered(RESULT, change))


def test_deep_nesting_is_refused():
    with pytest.raises(m.MalformedMessageError):
        m.decode(b"\x91" * 100_000 + b"\x00")


def test_another_version_is_named_but_its_refusal_is_read():
    with pytest.raises(m.VersionError, match="version 2 met version 1"):
        m.decode(tampered(RESULT, lambda fields: fields.update(version=2)))
    assert m.decode(tampered(m.Refusal(reason="old"), lambda fields: fields.update(version=2))).reason == "old"
