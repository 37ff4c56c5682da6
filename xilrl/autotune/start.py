"""A first policy that stands alone and does what the reference controller does."""

import math
from collections.abc import Iterator

import numpy as np

from xilrl.autotune.experiments import Experimenter
from xilrl.config.schema import Config, Ppo
from xilrl.learning.cloning import LARGEST_OUTPUT, Cloner
from xilrl.learning.examples import Examples, examples_of, joined
from xilrl.measurements.recordings.recording import Recording
from xilrl.policies.coverage import Coverage
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats32
from xilrl.protocol.signature import Signature

_UPDATES = 6000
_SEEN_ROOM, _WOUND_UP_SHARE = 1.5, 0.1
_NOISE_ROOM = 3  # Standard deviations.


def imitation(experimenter: Experimenter, config: Config, signature: Signature) -> tuple[Policy, Coverage]:
    """Half of the episodes are disturbed, which shows the way back (DART: Laskey et al., 2017)."""
    settings = config.algorithm
    assert isinstance(settings, Ppo)
    noise = settings.initial_std * experimenter.noise(settings.noise_smoothing, config.seed)
    noise[::2] = 0
    trials = experimenter.run(noise).values()
    recording = Recording("the reference", [trial.episode for trial in trials], [trial.advice for trial in trials])
    examples = examples_of(recording, signature)
    # Where a tanh is flat, noise does not move the action, and an agent never learns anything else.
    most = math.tanh(max(LARGEST_OUTPUT - _NOISE_ROOM * settings.initial_std, 1.0))
    reach = np.array([1.0 if action.discrete else most for action in signature.actions], np.float32)
    examples = examples._replace(shares=examples.shares.clip(examples.lowest, examples.highest).clip(-reach, reach))
    cloner = Cloner(config, signature, examples.inputs)
    examples = joined([examples, *_wound_up(examples, signature, reach, np.random.default_rng([config.seed, 6]))])
    cloner.fit(examples, examples, min(_UPDATES, 500 + examples.steps))
    return cloner.policy(), Coverage().including(signature, recording.episodes)


def _wound_up(
    examples: Examples, signature: Signature, reach: Floats32, rng: np.random.Generator
) -> Iterator[Examples]:
    """Made-up examples in which an integral grows beyond all that was seen, and takes its action to the end.

    A PI does that under a load that is new. A network that had not been shown it would level off, or turn back.
    """
    actions = [action.name for action in signature.actions]
    for column, signal in enumerate(signature.observations):
        rule, (low, high) = signal.derived, signal.range
        if not (rule and rule.limit and len(rule.of) == 2):
            continue
        action, seen = actions.index(str(rule.of[1])), _SEEN_ROOM * np.abs(examples.inputs[:, column]).max()
        if (limit := 2 * rule.limit / (high - low)) > seen and not signature.actions[action].discrete:
            made = examples.rows(rng.random(examples.steps) < _WOUND_UP_SHARE)
            way, end = rng.random(made.steps), rng.choice([-1, 1], made.steps)
            made.inputs[:, column] = end * (seen + way * (limit - seen))
            made.shares[:, action] += np.minimum(2 * way, 1) * (end * reach[action] - made.shares[:, action])
            yield made
