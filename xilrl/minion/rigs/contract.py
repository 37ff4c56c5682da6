"""The tests that every rig driver has to pass.

Subclass `RigContract` under a name that starts with `Test`, and give it a pytest fixture `rig_file` that returns the
path of a rig file. The rig's own controller stays in charge throughout.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event

import numpy as np

from xilrl.deploy.watchdog import Control
from xilrl.errors import XilrlError
from xilrl.minion.rigs.catalogue import connect
from xilrl.minion.rigs.clock import WALL_CLOCK
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.session import Session
from xilrl.protocol.job import Scenario


@contextmanager
def _opened(path: Path) -> Iterator[Session]:
    with closing(Session(RigFile.read(path), connect, WALL_CLOCK, Event())) as session:
        yield session


def _refusal(attempt: Callable[[], object]) -> str:
    try:
        attempt()
    except XilrlError as error:
        return str(error)
    raise AssertionError("the driver raised no XilrlError")


class RigContract:
    def test_samples_keep_coming_and_are_plausible(self, rig_file: Path) -> None:
        with _opened(rig_file) as session:
            first, second = session.wiring.next_sample(), session.wiring.next_sample()
            assert second.since(first) > 0
            assert second.control != Control.ENGAGED
            for (label, sensor), value in zip(session.wiring.file.sensors.items(), second.signals, strict=True):
                assert sensor.low <= value <= sensor.high, label

    def test_an_unknown_variable_is_refused_by_name(self, rig_file: Path) -> None:
        with _opened(rig_file) as session:
            assert "no_such_variable" in _refusal(lambda: session.wiring.rig.describe("no_such_variable"))

    def test_a_value_that_is_not_finite_is_never_written(self, rig_file: Path) -> None:
        with _opened(rig_file) as session:
            alive = session.wiring.file.settings.handshake.alive
            for value in (math.nan, math.inf):
                _refusal(lambda value=value: session.wiring.rig.write({alive: value}))  # type: ignore[misc]

    def test_writes_arrive_and_saturate(self, rig_file: Path) -> None:
        """The rig answers a reset request with the same number, which makes it an echo."""
        with _opened(rig_file) as session:
            wiring, scenario = session.wiring, session.wiring.file.settings.scenario
            assert scenario, "the contract needs a rig file with a [scenario]"
            wiring.reset(Scenario())
            if math.isfinite(highest := wiring.rig.describe(scenario.request).high):
                wiring.rig.write({scenario.request: highest + 2})
                wiring.wait("saturate", lambda: wiring.rig.read([scenario.ready]).values[0] == highest, 60)

    def test_the_block_takes_weights_bit_for_bit(self, rig_file: Path) -> None:
        with _opened(rig_file) as session:
            if block := session.block:
                first, *others = block.idle_policy.layers
                weight = np.random.default_rng().normal(size=first.weight.shape)
                block.load(block.idle_policy.replace(layers=(first.replace(weight=weight), *others)))

    def test_it_can_be_closed_twice_and_opened_again(self, rig_file: Path) -> None:
        for _ in range(2):
            with _opened(rig_file) as session:
                session.close()
