"""The policy on the target: the RL block runs it, and we load, watch and fetch. docs/rl-block.md has the steps."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from xilrl.deploy.a2l import calibration_pieces
from xilrl.deploy.block import (
    Load,
    Phase,
    additions,
    calibration,
    hash_words,
    layout_id,
    read_present,
    read_recording,
    row_size,
    with_additions,
)
from xilrl.deploy.precision import at_least, at_most
from xilrl.deploy.watchdog import Control, Enable
from xilrl.errors import XilrlError
from xilrl.minion.rigs.attempt import Attempt
from xilrl.minion.rigs.guard import Guard
from xilrl.minion.rigs.probe import blank_policy
from xilrl.minion.rigs.rig import LinkError
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.take import InterruptionError, Take
from xilrl.minion.rigs.watch import references_in
from xilrl.minion.rigs.wiring import Wiring
from xilrl.protocol.job import Scenario
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import HUGE, Floats
from xilrl.protocol.signature import Signature

_LOAD_ATTEMPTS = 3
_POLLS_PER_SAMPLE = 4
_NEW_BUILD = "build the block from `xilrl export RUN --format c --trainable`"
_UNSEEN = 0.123456
"""As the block's `present`. Rows that still have it show that the target does not keep that up to date."""


def as_built(wiring: Wiring) -> RigFile:
    """The rig file, serving what the rig's RL block was built for. That is the plant with some run's additions."""
    file, settings = wiring.file, wiring.file.settings.block
    assert settings
    layout, name = wiring.rig.read([settings.prefix + "layout"]).values[0], settings.prefix + "additions"

    def fits(signature: Signature) -> bool:
        return bool(layout_id(blank_policy(signature, settings.hidden)) == layout)

    if fits(file.signature):
        return file
    try:
        words = wiring.rig.read_array(name, 0, wiring.rig.describe(name).size)
        built = with_additions(file.signature.of_plant, words.astype(np.uint32))
    except LinkError:
        raise
    except (ValueError, XilrlError):
        built = None
    if built is None or not fits(built):
        raise XilrlError(
            "the rig's RL block is from another release, or was not built for this signature and "
            f"block.hidden = {settings.hidden}: correct the rig file, or {_NEW_BUILD}"
        )
    return file.serving(built)


class RemoteBlock:
    def __init__(self, wiring: Wiring) -> None:
        """`wiring` has the file `as_built`."""
        assert wiring.file.settings.block
        self._wiring, self._rig, self._settings = wiring, wiring.rig, wiring.file.settings.block
        self._patience_s = 5 * wiring.file.period_s + 2
        self.idle_policy = blank_policy(wiring.file.signature, self._settings.hidden)
        self._layout, self._capacity = self._read("layout", "capacity")

    def fits(self, signature: Signature) -> bool:
        return layout_id(blank_policy(signature, self._settings.hidden)) == self._layout

    def require_fit(self, policy: Policy) -> None:
        if (hidden := [len(layer.bias) for layer in policy.layers[:-1]]) != list(self._settings.hidden):
            raise XilrlError(
                f"the policy has the hidden layers {hidden} and the rig's RL block {self._settings.hidden}: "
                "set algorithm.hidden to that, or build the block anew"
            )
        if layout_id(policy) != self._layout:
            raise self.misfit(policy.signature)

    def misfit(self, signature: Signature) -> XilrlError:
        ours, theirs = (
            {s.name: s.derived for s in one.observations if s.added} for one in (signature, self.idle_policy.signature)
        )
        if list(ours) != list(theirs):
            why = f"adds {_listed(ours)} to the plant's signals, and the rig's RL block {_listed(theirs)}"
        elif ours != theirs:
            differing = [name for name in ours if ours[name] != theirs[name]]
            why = f"derives {_listed(differing)} otherwise than the rig's RL block"
        else:
            why = "was trained for other action ranges or another size of correction, which the RL block has built in"
        return XilrlError(f'the policy {why}: {_NEW_BUILD}, or use policy_on = "pc"')

    def ask_for_build(self, signature: Signature) -> bool:
        """Returns whether the rig builds its block itself. This connection is then of no more use."""
        if not (name := self._settings.rebuild):
            return False
        words = additions(signature)
        self._rig.write_array(name, np.append(0.0, words))
        with suppress(LinkError):  # It answers only once it has compiled.
            self._rig.write_array(name, np.array([float(len(words))]))
        return True

    def load(self, policy: Policy | None) -> None:
        """Without a policy any will do, because the block then only records."""
        result, phase = self._read("load_result", "phase")
        if result == Load.ACCEPTED and phase != Phase.REFUSED and (policy is None or self._holds(policy)):
            return
        if not any(self._try_load(policy or self.idle_policy) for _ in range(_LOAD_ATTEMPTS)):
            raise InterruptionError(f"the weights arrived corrupt {_LOAD_ATTEMPTS} times, and were not used")

    def arm(self, guard: Guard | None) -> None:
        """Set the next episode's limits. Without a guard there are none, because the block then only records."""
        limits = self._wiring.file.limits if guard is None else guard.limits
        endless = np.full(len(limits.low), HUGE)
        members = {
            "present": np.full(len(endless), _UNSEEN) if guard is None else guard.last,
            "low": -endless if guard is None else at_least(limits.low),
            "high": endless if guard is None else at_most(limits.high),
            "largest_change": endless if guard is None else at_most(limits.largest_change),
            "explore_std": at_most(np.minimum(limits.explore, HUGE / 2)),
            "smoothing": np.array([limits.smoothing]),
        }
        if self._wiring.file.signature.is_residual:
            plausible = [actuator.reference_guard for actuator in self._wiring.file.actuators]
            members["base_low"] = at_least(np.array([max(entry.low, -HUGE) for entry in plausible]))
            members["base_high"] = at_most(np.array([min(entry.high, HUGE) for entry in plausible]))
        for member, values in members.items():
            wanted = values.astype(np.float32)
            found = self._exchange(self._settings.prefix + member, wanted.astype(np.float64))
            # The target's own code may keep `present` up to date.
            if member != "present" and not np.array_equal(found.astype(np.float32), wanted):
                raise InterruptionError(f"the RL block's {member} reads {found}, and {wanted} was written")

    def start(self, steps: int, scenario: Scenario) -> int:
        """Returns the episode's number."""
        number = self._read("episode")[0] % (2**32 - 1) + 1
        self._write(seed=scenario.seed, explore=scenario.purpose == "train", max_steps=steps, episode_request=number)
        return number

    def stop(self) -> None:
        with suppress(LinkError):
            self._write(episode_request=0)

    def drop_unfetched(self) -> int:
        """Returns the steps that the last episode drove unseen, because its minion or its link had gone."""
        rows, fetched = self._read("rows", "rows_fetched")
        if steps := max(rows - max(fetched, 1), 0):
            self._write(rows_fetched=rows)
        return steps

    def progress(self, number: int) -> tuple[Phase, int]:
        """The episode's phase and rows. It is running with no rows until the block has seen the request."""
        episode, phase, rows, swap_row = self._read("episode", "phase", "rows", "swap_row")
        if episode != number:
            return Phase.RUNNING, 0
        if swap_row:
            raise InterruptionError("another tool loaded weights during the episode")
        return Phase(phase), rows

    def fetch(self, table: Floats, first: int, end: int) -> None:
        """Copy rows from the ring into the same rows of `table`."""
        name, width = self._settings.prefix + "experience", table.shape[1]
        while first < end:
            place = first % self._capacity
            rows = min(end - first, self._capacity - place)
            table[first : first + rows] = self._rig.read_array(name, place * width, rows * width).reshape(rows, width)
            first += rows
            self._write(rows_fetched=first)

    def _try_load(self, policy: Policy) -> bool:
        for piece, words in calibration_pieces(calibration(policy).astype(np.float64)):
            if not np.array_equal(self._exchange(self._settings.prefix + piece, words), words):
                return False
        request = (self._read("load_done")[0] + 1) % 2**32
        self._write(load_request=request)
        self._wiring.wait("load the weights", lambda: self._read("load_done") == [request], self._patience_s)
        return self._read("load_result") == [Load.ACCEPTED] and self._holds(policy)

    def _exchange(self, name: str, values: Floats) -> Floats:
        """Write an array, and read it back. Tools such as Simulink make a single value of an array of one."""
        if len(values) == 1:
            self._rig.write({name: float(values[0])})
            return self._rig.read([name]).values
        self._rig.write_array(name, values)
        return self._rig.read_array(name, 0, len(values))

    def _holds(self, policy: Policy) -> bool:
        return tuple(self._rig.read_array(self._settings.prefix + "policy_hash", 0, 2)) == hash_words(policy)

    def _read(self, *members: str) -> list[int]:
        return [int(value) for value in self._rig.read([self._settings.prefix + name for name in members]).values]

    def _write(self, **members: int) -> None:
        self._rig.write({self._settings.prefix + name: value for name, value in members.items()})


def run_on_target(wiring: Wiring, block: RemoteBlock, attempt: Attempt) -> None:
    """Fill its take from a block that holds its policy. Without one, only watch the rig's own controller."""
    policy, scenario, take = attempt.job.policy, attempt.job.scenario, attempt.take
    table = np.zeros((take.steps + 1, row_size(block.idle_policy)))
    try:
        with wiring.borrowed():
            enable = Enable.FROM_BLOCK if policy else Enable.RELEASE
            engage(wiring, enable)
            if policy:
                take.require_sound((sample := wiring.sample()).signals)
            block.arm(wiring.guard(attempt.limits, sample) if policy else None)
            _follow(wiring, block, block.start(take.steps, scenario), enable, table, take)
    finally:
        block.stop()
        present = read_present(block.idle_policy, table)
        if policy:
            take.present = present[0] if take.rows else None
            for ours, recorded in zip(
                take.decisions, read_recording(policy, table.astype(np.float32)).decisions, strict=True
            ):
                ours[:] = recorded
        else:
            take.readbacks[:] = np.where(present == np.float32(_UNSEEN), np.nan, present)
            take.references[:] = references_in(wiring.file.signature, take.signals)


def engage(wiring: Wiring, enable: Enable, actions: Floats | None = None) -> None:
    """Before the block starts, so that its first step is already applied."""

    def handed_over() -> bool:
        wiring.command(enable, actions)
        return enable == Enable.RELEASE or wiring.sample().control != Control.RELEASED

    wiring.wait("hand over control", handed_over, 4 * wiring.file.period_s + 1)


def _follow(wiring: Wiring, block: RemoteBlock, number: int, enable: Enable, table: Floats, take: Take) -> None:
    clock, period = wiring.clock, wiring.file.period_s
    started = moved = clock.now()
    while True:
        wiring.heed_stop()
        wiring.command(enable)
        phase, rows = block.progress(number)
        # The watchdog latches. So if we are in charge after these rows were counted, we were for all of them.
        sample = wiring.sample()
        if (sample.code or sample.done) and phase == Phase.RUNNING:  # The block may have recorded the end in between.
            phase, rows = block.progress(number)
            if phase == Phase.RUNNING:  # The target let it run on, so the new rows are not surely ours.
                rows = take.rows
        if enable:
            sample.require_control()
        first = take.rows
        block.fetch(table, first, rows)
        take.add(table[first:rows, : take.signals.shape[1]])
        take.heed_code(sample.code)
        if sample.ending and phase in (Phase.RUNNING, Phase.STOPPED):
            take.finish(sample.ending)
            return
        if phase == Phase.FINISHED:
            return
        if phase != Phase.RUNNING:
            raise InterruptionError(f"the RL block ended the episode: {_ENDS.get(phase, phase.name.lower())}")
        if rows > first:
            moved = clock.now()
        if clock.now() - moved > 3 * period + 1 or clock.now() - started > 1.2 * take.steps * period + 10:
            raise InterruptionError(f"the RL block fell behind at step {rows}")
        if rows - first <= _POLLS_PER_SAMPLE:  # Otherwise the rig is faster than we are.
            clock.sleep(period / _POLLS_PER_SAMPLE)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "nothing"


_ENDS = {
    Phase.FAULT: "a signal or the policy's result is not finite, or the reference of a correction is implausible",
    Phase.STOPPED: "the target stopped it",
    Phase.BUFFER_FULL: "its buffer is full",
    Phase.REFUSED: "the weights in its memory are damaged",
    Phase.OUT_OF_LIMITS: "an actuator stands too far beyond its limits to take over",
}
