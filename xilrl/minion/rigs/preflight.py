"""`xilrl rig check`: trying a rig before any rig hour depends on it."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from threading import Event
from typing import NamedTuple

import numpy as np

from xilrl.deploy.watchdog import Control, Enable
from xilrl.minion.rigs import catalogue
from xilrl.minion.rigs.attempt import Attempt
from xilrl.minion.rigs.clock import WALL_CLOCK, Clock
from xilrl.minion.rigs.logbook import Logbook
from xilrl.minion.rigs.probe import fit_response, resting_policy
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.session import Connect, Session
from xilrl.minion.rigs.take import InterruptionError, Take, TripError
from xilrl.minion.rigs.target import engage
from xilrl.minion.rigs.watch import NOISE_SAMPLES, Noise, measure_noise, references_in, sources
from xilrl.minion.rigs.wiring import Sample, Wiring
from xilrl.policies.controller import plan_decisions
from xilrl.protocol.drive import Drive
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signals import Observation
from xilrl.protocol.signature import Signature

_TAKEOVER_SAMPLES = 3
_RATE_TOLERANCE = 0.1
_LARGEST_JITTER = 0.25  # Of the period. At twice this, episodes are cut.


class Finding(NamedTuple):
    subject: str
    passed: bool
    text: str


def check_rig(
    file: RigFile, *, actuate: bool = False, clock: Clock = WALL_CLOCK, connect: Connect = catalogue.connect
) -> list[Finding]:
    """Writes nothing to the rig unless told to `actuate`, and then only if the rest has passed."""
    with closing(Session(file, connect, clock, Event())) as session:
        whole = _with_references(file)
        with (wiring := Wiring(whole, session.wiring.rig, clock, Event())).explained():
            samples, arrivals, stale = _listen(wiring)
        noises = measure_noise(whole.signature, np.array([sample.signals for sample in samples]))
        findings = [Finding("variables", True, "all present, with the right units and ranges")]
        findings += [*_judge(wiring, samples, arrivals, stale), _frozen_sensors(whole, noises)]
        if not actuate:
            return findings
        logbook = Logbook(file)
        with logbook.exclusive():
            logbook.require_released()
            logbook.note_check(passed=False)
            if all(finding.passed for finding in findings):
                if session.wiring.file.signature.is_residual:  # Without a correction, the actuators can be held.
                    session.rebuild_block()
                findings += _actuate(session, logbook)
            armed = {name: noise.frozen_after for name, noise in noises.items()}
            logbook.note_check(passed=all(finding.passed for finding in findings), armed=armed)
        return findings


def _with_references(file: RigFile) -> RigFile:
    """Its samples have every input that a correction may need."""
    signature, bases, actions = file.signature, [], []
    for action, actuator in zip(signature.actions, file.actuators, strict=True):
        if actuator.reference and not action.discrete:
            name = f"reference of {action.name}"[:200]
            bases.append(Observation(name=name, unit=action.unit, low=action.low, high=action.high, added=True))
            action = action.replace(base=name)
        actions.append(action)
    return file._replace(signature=signature.replace(observations=[*signature.observations, *bases], actions=actions))


def _listen(wiring: Wiring) -> tuple[list[Sample], list[float], dict[float, str]]:
    """Samples under the rig's own controller, when each arrived, and by their age what was wrong with stale ones."""
    samples, arrivals, stale = [], [], {}
    for _ in range(max(NOISE_SAMPLES, round(1 / wiring.file.period_s), wiring.file.watch({}).longest_wait + 1)):
        samples.append(wiring.next_sample())
        arrivals.append(wiring.clock.now())
        if wiring.is_stale(age_s := samples[-1].age_s):
            stale[age_s] = wiring.explain(f"a signal was {age_s:.3g} s old")
    return samples, arrivals, stale


def _frozen_sensors(file: RigFile, noises: Mapping[str, Noise]) -> Finding:
    repeats = file.watch({name: noise.frozen_after for name, noise in noises.items()}).frozen_after
    watched, others = [], []
    for signal, source, count in zip(file.signature.measured, sources(file.signature), repeats, strict=False):
        if count == np.inf:
            others.append(signal.name)
        elif noise := noises.get(source):
            watched.append(f"'{signal.name}' after {count:g} repeats (noise {noise.std:.2g} {signal.unit or 'units'})")
        else:
            watched.append(f"'{signal.name}' after {count:g} repeats")
    parts = [f"noticed for {', '.join(watched)}"] * bool(watched)
    parts += [f"NOT noticed for {', '.join(map(repr, others))}, which may stand still anyway"] * bool(others)
    return Finding("frozen sensors", True, "; ".join(parts))


def _judge(
    wiring: Wiring, samples: list[Sample], arrivals: list[float], stale: Mapping[float, str]
) -> Iterator[Finding]:
    file, period, count = wiring.file, wiring.file.period_s, len(samples)
    take = Take(file.watch({}), plan_decisions(None, np.zeros((count, 1))))
    try:
        with wiring.explained():
            take.add(np.array([sample.signals for sample in samples]))
        # A few may only have been seen late.
        if stale and (max(stale) > period or sum(sample.age_s in stale for sample in samples) > count / 4):
            raise InterruptionError(stale[max(stale)])
        held = f", and the slowest may be {wiring.hold_s:.3g} s old" * bool(wiring.hold_s)
        yield Finding("signals", True, f"in range and alive over {count} samples{held}")
    except (InterruptionError, TripError) as problem:
        yield Finding("signals", False, str(problem))
    # Medians, because a sample that we saw late says little about the rig.
    intervals = np.diff(arrivals) / np.diff([sample.since(samples[0]) for sample in samples])
    measured = float(np.median(intervals))
    jitter = float(np.median(np.abs(intervals - measured)))
    text = f"a sample every {measured * 1000:.1f} ms, for {period * 1000:g} ms"
    yield Finding("sample rate", abs(measured - period) <= _RATE_TOLERANCE * period, text)
    text = f"{jitter * 1000:.2f} ms typical, {np.abs(intervals - measured).max() * 1000:.2f} ms at most"
    yield Finding("jitter", jitter <= _LARGEST_JITTER * period, text)
    idle = samples[-1].control != Control.ENGAGED
    yield Finding("control", idle, "the rig's own controller is in charge" if idle else "another minion is in charge")


def _actuate(session: Session, logbook: Logbook) -> Iterator[Finding]:
    wiring, file = session.wiring, session.wiring.file
    if code := wiring.sample().code:
        if not logbook.may_clear(code):
            logbook.require_released()
        wiring.clear_code(code)
    check, drive = file.settings.check, None
    if check.cycle:  # The rig has the cycle: only the name and the offset reach it.
        still = np.zeros(2)
        drive = Drive(name=check.cycle, time_s=np.arange(2), speed_kmh=still, grade_percent=still)
        drive = drive.replace(offset_s=check.start_s)
    job = Job(id="check", policy=None, scenario=Scenario(drive=drive), max_steps=check.steps)
    # White noise, because that tells one delay from the next best.
    limits = file.limits._replace(explore=np.array([actuator.probe for actuator in file.actuators]), smoothing=0.0)
    terms = limits, file.watch({}), file.signature.sample_time_s
    session.prepare(Attempt(job, *terms))
    hidden, present = file.settings.block.hidden if file.settings.block else [], wiring.next_sample().present
    job = job.replace(policy=resting_policy(file.signature, hidden, np.nan_to_num(present), limits.explore))
    takeover = _takeover(session, Attempt(job, *terms))
    yield takeover
    unprobed = [
        a.name for a, actuator in zip(file.signature.actions, file.actuators, strict=True) if not actuator.response
    ]
    yield from (Finding(name, True, "not probed: the virtual rig knows no clear response") for name in unprobed)
    if not takeover.passed or len(unprobed) == len(file.actuators):
        return
    session.run(probing := Attempt(job.replace(scenario=job.scenario.replace(purpose="train")), *terms))
    if (take := probing.take).ending != "truncated":
        yield Finding("probing", False, f"{take.ending} after {max(take.rows - 1, 0)} steps: {take.cause}")
        return
    measured = [signal.name for signal in file.signature.measured]
    inputs = _probed_inputs(file.signature, take)
    for index, (action, actuator) in enumerate(zip(file.signature.actions, file.actuators, strict=True)):
        if not actuator.response:
            continue
        signal = take.signals[: take.rows, measured.index(actuator.response)]
        response = fit_response(inputs, index, signal)
        if response is None:
            text = f"'{actuator.response}' does not respond: check the wiring, or raise probe or check.steps"
            yield Finding(action.name, False, text)
            continue
        right, prompt = response.sign == actuator.response_sign, response.delay_steps <= actuator.most_delay_steps
        text = f"moves '{actuator.response}' {'the right way' if right else 'the WRONG way: the sign is swapped'}"
        text += f"; delay {response.delay_steps} steps" + ("" if prompt else ", more than most_delay_steps")
        yield Finding(action.name, right and prompt, text)


def _probed_inputs(signature: Signature, take: Take) -> Floats:
    """What the check has added to each action, and then the outputs of the rig's controller that it added that to.

    That controller answers the signals, so its part must not be taken for their cause.
    """
    outputs = references_in(signature, take.signals[: take.rows - 1])
    corrected = [bool(action.base) for action in signature.actions]
    return np.hstack([take.decisions.applied[: take.rows - 1] - np.nan_to_num(outputs), outputs[:, corrected]])


def _takeover(session: Session, attempt: Attempt) -> Finding:
    """Take control and hold the actuators where they stand, then fall silent as a killed minion would."""
    wiring, block = session.wiring, session.block
    try:
        with wiring.borrowed():
            if block:
                block.load(attempt.job.policy)
            guard = wiring.guard(attempt.limits, wiring.next_sample())
            if block:
                block.arm(guard)
            guard.admit(guard.last)
            enable, actions = (Enable.FROM_BLOCK, None) if block else (Enable.FROM_PC, guard.last)
            engage(wiring, enable, actions)
            block.start(1000, attempt.job.scenario) if block else wiring.start_drive()
            wiring.next_sample()
            wiring.command(enable, actions)
            silent_since, last = wiring.clock.now(), wiring.sample()
            if last.control != Control.ENGAGED and last.code:
                text = (
                    f"the rig set trouble code {last.code:#06x} while the actuators were held. Is each fallback safe?"
                )
                return Finding("takeover", False, text)
            if last.control != Control.ENGAGED:
                return Finding("takeover", False, "the rig did not stay with our commands: check enable and alive")
            while (sample := wiring.next_sample()).control == Control.ENGAGED:
                if sample.since(last) >= _TAKEOVER_SAMPLES:
                    wiring.clock.sleep_until(silent_since + _TAKEOVER_SAMPLES * wiring.file.period_s)
                    sample = wiring.sample()  # Over a slow link, our last command came well after its sample.
                    break
            if sample.control != Control.TIMED_OUT or sample.since(last) > _TAKEOVER_SAMPLES:
                text = f"the watchdog did not time out within {_TAKEOVER_SAMPLES} samples: check how the rig calls it"
                return Finding("takeover", False, text)
            wiring.command(enable, actions)
            if wiring.next_sample().control == Control.ENGAGED:
                return Finding("takeover", False, "the rig hands control back unasked: use xilrl_watchdog.c")
            return Finding("takeover", True, f"the rig took over within {sample.since(last)} samples of our silence")
    except InterruptionError as problem:
        return Finding("takeover", False, str(problem))
    finally:
        if block:
            block.stop()
