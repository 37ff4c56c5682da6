"""Small, valid data for tests."""

import socket
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import tomli_w

from tests.slider import SIGNATURE
from xilrl.measurements.recordings.recording import recorded_episode
from xilrl.policies.inputs import network_inputs
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Scenario, Task
from xilrl.protocol.policy import Layer, Policy, output_count
from xilrl.runs.history import find_checkpoint
from xilrl.runs.metrics import read_rows

ROOT = Path(__file__).parents[1]
SLIDER = f"{ROOT / 'tests' / 'slider.py'}:Slider"
XILRL = [sys.executable, "-m", "xilrl"]


def inputs_for(signature, measured):
    """What the network would see in an episode with these measured signals."""
    measured = np.array(measured, float)
    return network_inputs(signature, recorded_episode(measured, np.zeros((len(measured), len(signature.actions))), 1))[
        :-1
    ]


def random_policy(signature=SIGNATURE, hidden=(8,), seed=0, noise_std=None, activation="tanh"):
    rng = np.random.default_rng(seed)
    widths = [len(signature.observations), *hidden, output_count(signature, learned_std=noise_std is None)]
    layers = [
        Layer(weight=rng.normal(0, inputs**-0.5, (outputs, inputs)), bias=rng.normal(0, 0.1, outputs))
        for inputs, outputs in pairwise(widths)
    ]
    return Policy(signature=signature, layers=layers, activation=activation, noise_std=noise_std)


def constant_policy(signature, mean, log_std=0.0):
    layer = Layer(weight=np.zeros((2, len(signature.observations))), bias=np.array([mean, log_std]))
    return Policy(signature=signature, layers=[layer], activation="tanh")


def slider_episode(distances=(1.0, 2.0, 3.0), ending="truncated"):
    steps = len(distances)
    terms = np.column_stack([distances, np.zeros(steps)])
    terms[-1:, 1] = ending == "failed"
    return Episode(
        observations=np.linspace(0, 1, steps + 1)[:, None],
        distribution=np.zeros((steps, 2)),
        sampled=np.zeros((steps, 1)),
        applied=np.zeros((steps, 1)),
        terms=terms,
        ending=ending,
        plant_s=steps * 0.1,
        wall_s=0.01,
    )


def slider_task(stage="mil", run="run"):
    return Task(run=run, stage=stage, signature=SIGNATURE, plant=None, parameters={})


def job(policy, steps=20, name="run-1", **scenario):
    return Job(id=name, policy=policy, scenario=Scenario(**scenario), max_steps=steps)


def slider_config(folder, **tables):
    config = {
        "plant": {"name": SLIDER},
        "algorithm": {"hidden": [8], "steps_per_cycle": 200, "minibatch": 50, "epochs": 4, "lr": 0.01, "gamma": 0.8},
        "validation": {"every": 2, "episodes": 4},
        "stop": {"cycles": 4},
    }
    path = folder / "slider.toml"
    path.write_text(tomli_w.dumps(config | tables))
    return path


def column(run, name):
    return [row[name] for row in read_rows(run / "metrics.csv")]


def cycles_done(run):
    return max((int(path.stem) for path in run.glob("checkpoints/[0-9]*.safetensors")), default=-1)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def wait_until(condition, timeout_s=120):
    """The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout_s
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return outcome


def assert_same_checkpoint(ours, theirs, but=()):
    exclude = {"progress": {"wall_s", *but}}
    np.testing.assert_equal(*(find_checkpoint(f"{run}@last")[1].model_dump(exclude=exclude) for run in (ours, theirs)))
    assert column(ours, "policy_hash") == column(theirs, "policy_hash")
