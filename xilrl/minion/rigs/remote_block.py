"""The RL block on a rig's target, from its host's side. docs/rl-block.md has the steps."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from xilrl.deploy.a2l import calibration_pieces
from xilrl.deploy.block import (
    REGION,
    Load,
    Phase,
    additions,
    calibration,
    hash_words,
    layout_id,
    row_size,
    variables,
    with_additions,
)
from xilrl.deploy.precision import at_least, at_most
from xilrl.errors import XilrlError, suggest
from xilrl.minion.rigs.guard import Guard
from xilrl.minion.rigs.probe import blank_policy
from xilrl.minion.rigs.rig import CapturingRig, LinkError
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.take import InterruptionError
from xilrl.minion.rigs.wiring import Wiring
from xilrl.protocol.job import Scenario
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import HUGE, Floats
from xilrl.protocol.signature import Signature

_LOAD_ATTEMPTS = 3
_NEW_BUILD = "build the block from `xilrl export RUN --format c --trainable`"
UNSEEN = 0.123456
"""As the block's `present`. Rows that still have it show that the target does not keep that up to date."""
_UNUSED = ("flags", "ticks", "measured", "action", "internal", "outside", *(f"region.{end}" for end in REGION))
_ONLY_FOR_CORRECTIONS = ("base_low", "base_high")


def as_built(wiring: Wiring) -> RigFile:
    """The rig file, serving what the rig's RL block was built for. That is the plant with some run's additions."""
    file, settings = wiring.file, wiring.file.settings.block
    assert settings
    layout, name = wiring.rig.read([settings.path("layout")]).values[0], settings.path("additions")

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
        self._recorded: Callable[[], Floats] | None = None
        self._captured: set[int] = set()
        self._paths = self._find_members()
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
            "present": np.full(len(endless), UNSEEN) if guard is None else guard.last,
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
            found = self._exchange(self._paths[member], wanted.astype(np.float64))
            # The target's own code may keep `present` up to date.
            if member != "present" and not np.array_equal(found.astype(np.float32), wanted):
                raise InterruptionError(f"the RL block's {member} reads {found}, and {wanted} was written")

    def start(self, steps: int, scenario: Scenario) -> int:
        """Returns the episode's number."""
        number = self._read("episode")[0] % (2**32 - 1) + 1
        # The block clears `rows_fetched` itself, but a model may copy it from a parameter in every step.
        self._write(seed=scenario.seed, explore=scenario.purpose == "train", max_steps=steps, rows_fetched=0)
        self._write(episode_request=number)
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

    @contextmanager
    def fetching(self) -> Iterator[None]:
        """Around one episode."""
        if not (isinstance(self._rig, CapturingRig) and "row" in self._paths):
            yield
            return
        with self._rig.recording([self._paths[member] for member in ("episode", "rows", "row")]) as self._recorded:
            self._captured.clear()
            yield

    def fetch(self, number: int, table: Floats, first: int, end: int) -> None:
        """Copy rows of that episode into the same rows of `table`."""
        if self._recorded is None:
            self._fetch_from_ring(table, first, end)
        elif first < end:
            samples = self._recorded()
            ours = samples[(samples[:, 0] == number) & (samples[:, 1] > 0)]
            rows = ours[:, 1].astype(int) - 1
            table[rows] = ours[:, 2:]
            self._captured.update(rows.tolist())
            if missed := set(range(first, end)) - self._captured:
                raise InterruptionError(
                    f"the capture has missed row {min(missed)}: it must run in the task that calls the RL block"
                )
            self._write(rows_fetched=end)

    def _find_members(self) -> dict[str, str]:
        """The path of each that we use. A check that writes nothing thus finds every mistake in them."""
        settings, policy = self._settings, self.idle_policy
        members = {m.name: (m.writable, math.prod(m.shape)) for m in variables(policy)}
        members |= {piece: (True, len(words)) for piece, words in calibration_pieces(calibration(policy))}
        members |= {"row": (False, row_size(policy)), "experience": (False, 0)}  # Its size is the build's choice.
        problems = [f"block.paths.{m} is no member: {suggest(m, members)}" for m in settings.paths if m not in members]
        unused = {*_UNUSED, "additions", *(() if policy.signature.is_residual else _ONLY_FOR_CORRECTIONS)}
        unused.add("experience" if self._shows_row() else "row")
        paths = {m: settings.path(m, written=written) for m, (written, _) in members.items() if m not in unused}
        for member, path in paths.items():
            if problem := self._misfit_of(path, *members[member]):
                problems.append(f"the RL block's {member}: {problem}")
        if problems:
            raise XilrlError("\n  ".join([f"[block] of {self._wiring.file.path} does not suit the rig:", *problems]))
        return paths

    def _shows_row(self) -> bool:
        if not isinstance(self._rig, CapturingRig):
            return False

        def shows(member: str) -> bool:
            return not self._misfit_of(self._settings.path(member), False, 0)

        # Where the rig shows neither, it is `row` that the user should hear of.
        return "row" in self._settings.paths or shows("row") or not shows("experience")

    def _misfit_of(self, path: str, written: bool, size: int) -> str | None:
        try:
            found = self._rig.describe(path)
        except LinkError:
            raise
        except XilrlError as error:
            return str(error)
        if written and not found.writable:
            return f"{path} cannot be written: {self._rig.why_read_only(path)}"
        return f"{path} has {found.size} elements, not {size}" if size not in (0, found.size) else None

    def _fetch_from_ring(self, table: Floats, first: int, end: int) -> None:
        name, width = self._paths["experience"], table.shape[1]
        while first < end:
            place = first % self._capacity
            rows = min(end - first, self._capacity - place)
            table[first : first + rows] = self._rig.read_array(name, place * width, rows * width).reshape(rows, width)
            first += rows
            self._write(rows_fetched=first)

    def _try_load(self, policy: Policy) -> bool:
        for piece, words in calibration_pieces(calibration(policy).astype(np.float64)):
            if not np.array_equal(self._exchange(self._paths[piece], words), words):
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
        return tuple(self._rig.read_array(self._paths["policy_hash"], 0, 2)) == hash_words(policy)

    def _read(self, *members: str) -> list[int]:
        return [int(value) for value in self._rig.read([self._paths[name] for name in members]).values]

    def _write(self, **members: int) -> None:
        self._rig.write({self._paths[name]: value for name, value in members.items()})


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "nothing"
