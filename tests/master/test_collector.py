from hypothesis import example, given
from hypothesis import strategies as st

from tests.samples import random_policy, slider_episode
from xilrl.master.collector import Collector
from xilrl.master.schedule import Schedule

SCHEDULE = Schedule("run", 0, 0.1, 100, training_drives=[], repeats=1, validation_drives=[], validation_episodes=1)
POLICY = random_policy()


class CuttingRig:
    """A fleet whose first episodes end after the given steps, and whose others are whole."""

    def __init__(self, cuts):
        self._cuts, self.driven = iter(cuts), 0

    def submit(self, jobs):
        pass

    def gather(self, jobs, attend):
        lengths = [min(next(self._cuts, job.max_steps), job.max_steps) for job in jobs]
        self.driven += sum(lengths)
        return [slider_episode([1.0] * steps) for steps in lengths]


@given(st.lists(st.integers(1, 100), max_size=8), st.integers(100, 400))
@example([2], 100)
def test_episodes_that_end_early_never_make_a_rig_drive_more_than_a_cycle_needs(cuts, steps):
    rig = CuttingRig(cuts)
    Collector(rig, SCHEDULE, lambda: None, "hil").train(POLICY, 1, steps, lambda: None)
    assert rig.driven == steps
