"""A level loop with a tuned reference, and finished runs of it whose agents are built by hand."""

import numpy as np

from xilrl import Action, Derivation, Observation, Plant, RewardTerm, Signature, Step
from xilrl.config.schema import Config
from xilrl.minion.rollout import run_job
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.policy import Layer, Policy, output_count
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.drives import DriveStore
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.history import History
from xilrl.runs.metrics import append_row, validation_cells
from xilrl.runs.score import Score
from xilrl.runs.status import Status


def derived(name, operation, *of, added=False, **keys):
    rule = Derivation(operation=operation, of=of, **keys)
    return Observation(name=name, unit="cm", low=-1, high=1, derived=rule, added=added)


ERROR = derived("error", "difference", "target", "level")


class Level(Plant):
    """The level settles at as many cm as the pump has per cent. Its target steps from 40 to 60 cm at half time."""

    episode_steps = 240

    def __init__(self, sees_error=True, discrete=False, lags=1, noise=0.0, bonus=0.0, overflow=1000.0):
        self.lags, self.noise, self.bonus, self.overflow, self.discrete = lags, noise, bonus, overflow, discrete
        measured = [Observation(name=name, unit="cm", low=-1, high=1) for name in ("level", "target")]
        self.signature = Signature(
            sample_time_s=0.5,
            observations=measured + [ERROR] * sees_error,
            actions=[
                Action(name="pump", unit="" if discrete else "%", low=0, high=1 if discrete else 100, discrete=discrete)
            ],
            rewards=[RewardTerm(name="error", unit="cm"), RewardTerm(name="yield", unit="", kind="gain")],
        )

    def reset(self, scenario):
        self.rng, self.levels = np.random.default_rng(scenario.seed), [40.0] * self.lags
        self.steps, self.target, self.sum, self.on = 0, 40.0, 40.0, 0.0
        return [40.0, self.target]

    def step(self, action):
        inflow = action[0] * (100 if self.discrete else 1)
        for index, level in enumerate(self.levels):
            self.levels[index] = inflow = level + (0.02 if self.discrete else 0.1) * (inflow - level)
        self.steps += 1
        rewards = [abs(self.target - inflow), self.bonus]
        self.target = 40.0 if self.steps < 120 else 60.0
        observations = [inflow + self.noise * self.rng.normal(), self.target]
        return Step(observations, rewards, *(("failed", "the tank overflowed") if inflow > self.overflow else ()))

    def reference(self):
        error = self.target - self.levels[-1]
        if self.discrete:
            self.on = float(error > 0) if abs(error) > 4 else self.on
            return [self.on]
        self.sum += error * (0.2 if self.lags == 1 else 0.03)
        return [self.sum + error * (1.8 if self.lags == 1 else 0.8)]


def agent_of(signature, gains):
    """The network's output is the sum of gain times observation, plus the gain under the key 1."""
    outputs = output_count(signature, learned_std=True)
    weight, bias = np.zeros((outputs, len(signature.observations))), np.zeros(outputs)
    row = 1 if signature.actions[0].discrete else 0
    weight[row], bias[row] = [gains.get(signal.name, 0) for signal in signature.observations], gains.get(1, 0)
    return Policy(signature=signature, layers=[Layer(weight=weight, bias=bias)], activation="tanh")


def ended_run(
    folder, gains, *, edit=None, behind=(0, 0, 0), failures=None, state="finished", blind=None, config=None, **plant
):
    """`edit` changes the plant's signature. Each cycle's validation is `behind` the agent's by a share of its return.

    With `blind`, a rig's timing, the reference's actions are unknown.
    """
    level, cycles = Level(**plant), len(failures or behind)
    signature = edit(level.signature) if edit else level.signature
    tree = {"plant": {"name": __file__, "parameters": plant}, "stop": {"steps": 1000 * cycles}} | (config or {})
    settings, policy, run = Config.parse(tree, "the test"), agent_of(signature, gains), Run(folder)
    signature = signature.priced_by(settings.reward)
    policy, factors, scores = policy.replace(signature=signature), signature.reward_factors(settings.reward), []
    folder.mkdir()
    run.create(RunInfo(id="level", signature=signature, launch=Launch()), settings, {}, None)
    for cycle, controller in ((cycles, policy), (None, None)):
        job = Job(id="drive", policy=controller, scenario=Scenario(), max_steps=level.episode_steps, traces=True)
        episode = run_job(level, job, signature=signature)
        if blind and not controller:
            episode = episode.replace(timing=blind, applied=np.zeros_like(episode.applied))
        DriveStore(run.drive_folder).keep(cycle, [job], [episode])
        scores.append(Score.of([episode], factors, signature))
    agent, reference = scores
    for cycle in range(1, cycles + 1):
        earlier = agent.replace(
            mean_return=agent.mean_return - (0 if failures else behind[cycle - 1]) * abs(agent.mean_return)
        )
        row = {"cycle": cycle, "steps": 1000 * cycle, "wall_s": 50 * cycle, "plant_s": 500 * cycle, "episodes": 10}
        row |= {"train_return": earlier.mean_return, "failures": failures[cycle - 1] if failures else 0}
        append_row(run.metrics_file, row | validation_cells(earlier, signature, factors))
    progress = Progress(
        cycle=cycles, steps=1000 * cycles, wall_s=50 * cycles, plant_s=500 * cycles, reference=reference
    )
    progress = progress if agent.problem else progress.replace(best=agent, best_cycle=cycles)
    History(run).add(Checkpoint(progress=progress, policy=policy, validation=agent, algorithm="ppo", learner={}), 1)
    run.write_status(Status(state=state, progress=progress))
    return folder
