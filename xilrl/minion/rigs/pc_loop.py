"""The policy on the rig PC: a loop on absolute deadlines."""

import numpy as np

from xilrl.deploy.watchdog import Control, Enable
from xilrl.minion.rigs.attempt import Attempt
from xilrl.minion.rigs.clock import punctual
from xilrl.minion.rigs.guard import Guard, GuardedController
from xilrl.minion.rigs.take import InterruptionError, Take
from xilrl.minion.rigs.wiring import Sample, Wiring
from xilrl.policies.controller import replay
from xilrl.protocol.policy import Policy

_GAP = 0.5  # A command that is later than this share of the period ends the episode.
_LARGEST_DRIFT = 1e-3
_LEAD_IN_STEPS = 4


class _Metronome:
    """Deadlines a period apart, each a little after the rig's sample.

    No two clocks agree: at 50 ppm a WLTC ends 90 ms off. So the deadlines follow the samples, but by no more than a
    thousandth of the period per step, which is too little to hide a late step.
    """

    def __init__(self, wiring: Wiring, take: Take) -> None:
        self._wiring, self._take, self._clock = wiring, take, wiring.clock
        self._period = wiring.file.period_s
        self._margin = min(0.3 * self._period, 0.005)
        self.sample = wiring.next_sample()
        self._arrival = self._clock.now()
        self._deadline = self._arrival + self._margin

    def next_sample(self) -> Sample:
        drift = _LARGEST_DRIFT * self._period
        self._deadline += self._period + min(max(self._arrival + self._margin - self._deadline, -drift), drift)
        self._clock.sleep_until(self._deadline - 1.5 * self._margin)
        while not (taken := (sample := self._wiring.sample()).since(self.sample)):
            self._require_time("no new sample came")
            self._clock.sleep(self._margin / 6)
        self.sample, self._arrival = sample, self._clock.now()
        self._require_time("the deadline was missed")
        if taken != 1:
            raise InterruptionError(f"the rig's counter jumped by {taken} samples")
        self.require_fresh()
        return sample

    def require_fresh(self) -> None:
        if self._wiring.is_stale(self.sample.age_s):
            raise InterruptionError(f"a signal is stale: it arrived {self.sample.age_s:.3g} s ago")

    def await_deadline(self) -> None:
        self._clock.sleep_until(self._deadline)
        self._require_time("the deadline was missed")

    def note_command(self) -> None:
        self._require_time("the command was too late")
        self._note()

    def _note(self) -> None:
        now = self._clock.now()
        self._take.lateness_s.append(max(now - self._deadline, 0.0))
        self._take.sample_age_s.append(now - self._arrival + self.sample.age_s)

    def _require_time(self, complaint: str) -> None:
        if (late_s := self._clock.now() - self._deadline) > _GAP * self._period:
            self._note()
            raise InterruptionError(f"{complaint}: {late_s * 1000:.1f} ms after the step was due")


def run_on_pc(wiring: Wiring, attempt: Attempt) -> None:
    """Fill its take. Without a policy, only watch the rig's own controller."""
    policy, take, measured = attempt.job.policy, attempt.take, len(wiring.file.signature.measured)
    with punctual(), wiring.borrowed():
        metronome, controller = _Metronome(wiring, take), None
        wiring.start_drive()
        if policy:
            guard = _engage(wiring, metronome, policy, attempt)
            controller, take.present = GuardedController(policy.signature, policy, guard), guard.last.copy()
        else:
            metronome.next_sample()
        for step in range(take.steps + 1):
            if controller:
                metronome.sample.require_control()
            else:
                take.references[step] = wiring.references()
                take.readbacks[step, wiring.has_readback] = metronome.sample.present[wiring.has_readback]
            take.add(metronome.sample.signals[None])
            take.heed_code(metronome.sample.code)
            if ending := metronome.sample.ending:
                take.finish(ending)
            if ending or step == take.steps:
                break
            wiring.heed_stop()
            if controller:
                command = controller.command(take.signals[step, :measured], take.decisions, step)
                metronome.await_deadline()
                wiring.command(Enable.FROM_PC, command)
                metronome.note_command()
            metronome.next_sample()


def _engage(wiring: Wiring, metronome: _Metronome, policy: Policy, attempt: Attempt) -> Guard:
    """Hold the actuators until the rig has handed over, so that no step is partly its controller's.

    One that cannot be read back has no rate limit, and goes straight to where the policy wants it.
    """
    sample = metronome.sample
    metronome.require_fresh()
    guard, measured = wiring.guard(attempt.limits, sample), sample.signals[None, : len(policy.signature.measured)]
    attempt.take.require_sound(sample.signals)
    hold = np.where(wiring.has_readback, sample.present, replay(policy, measured, present=guard.last).applied[0])
    if not np.isfinite(hold).all():
        raise InterruptionError("the policy's action is not finite, so it was not applied")
    for _ in range(_LEAD_IN_STEPS):
        guard.admit(hold)
        wiring.command(Enable.FROM_PC, guard.last)
        sample = metronome.next_sample()
        attempt.count_reset(1)
        if sample.control != Control.RELEASED:
            return guard
        hold = np.where(wiring.has_readback & np.isfinite(sample.present), sample.present, hold)
    raise InterruptionError("the rig did not hand over control")
