"""A first policy that stands alone and does what the reference controller does."""

import math

import numpy as np

from xilrl.autotune.experiments import Experimenter
from xilrl.config.schema import Config, Ppo
from xilrl.learning.cloning import LARGEST_OUTPUT, Cloner
from xilrl.learning.examples import examples_of
from xilrl.measurements.recordings.recording import Recording
from xilrl.protocol.policy import Policy
from xilrl.protocol.signature import Signature

_UPDATES = 6000
_NOISE_ROOM = 3  # Standard deviations.


def imitation(experimenter: Experimenter, config: Config, signature: Signature) -> Policy:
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
    cloner.fit(examples, examples, min(_UPDATES, 500 + examples.steps))
    return cloner.policy()
