"""A minion written from docs/protocol.md alone, as a model for one in another language.

    xilrl invite foreign --address 127.0.0.1:5555 --out foreign.ticket
    xilrl master slider.toml --out runs/slider --listen 127.0.0.1:5555
    python minion.py foreign.ticket

Its plant is a slider to be pushed to the middle. Episodes take no time, so it needs no spool and no second
thread, and its signature has no derived signals, rate limits or bounds.
"""

import sys
import time
import tomllib
import uuid

import msgpack
import numpy as np
import zmq

SIGNATURE = {
    "sample_time_s": 0.1,
    "observations": [{"name": "position", "unit": "m", "low": -2, "high": 2}],
    "actions": [{"name": "speed", "unit": "m/s", "low": -2, "high": 2}],
    "rewards": [{"name": "distance", "unit": "m"}],
}


def unpack(array: dict) -> np.ndarray:
    return np.frombuffer(array["data"], array["dtype"]).reshape(array["shape"])


def pack(rows: list) -> dict:
    array = np.array(rows, "<f8")
    return {"dtype": "float64", "shape": array.shape, "data": array.tobytes()}


def decide(policy: dict, observation: float, noise: float) -> tuple[list, float, float]:
    """The network's outputs, the sample, and the action in its physical unit."""
    (signal,), (action,) = policy["signature"]["observations"], policy["signature"]["actions"]
    values = np.array([(2 * observation - signal["high"] - signal["low"]) / (signal["high"] - signal["low"])])
    for layer in policy["layers"]:
        outputs = unpack(layer["weight"]) @ values + unpack(layer["bias"])
        values = np.tanh(outputs) if policy["activation"] == "tanh" else np.maximum(outputs, 0)
    if policy["noise_std"] is None:
        outputs[1] = np.clip(outputs[1], -20, 20)
        sample = outputs[0] + np.exp(outputs[1]) * noise
        share = np.tanh(sample)
    else:
        sample = share = np.clip(np.tanh(outputs[0]) + policy["noise_std"] * noise, -1, 1)
    return list(outputs), sample, action["low"] + (share + 1) / 2 * (action["high"] - action["low"])


def run_episode(job: dict) -> dict:
    started, rng = time.monotonic(), np.random.default_rng(job["scenario"]["seed"])
    position = rng.uniform(-1, 1)
    tables = {"observations": [[position]], "distribution": [], "sampled": [], "applied": [], "terms": []}
    for _ in range(job["max_steps"]):
        noise = rng.standard_normal() if job["scenario"]["purpose"] == "train" else 0.0
        outputs, sample, speed = decide(job["policy"], position, noise)
        position += speed * SIGNATURE["sample_time_s"]
        for table, row in zip(tables.values(), ([position], outputs, [sample], [speed], [abs(position)]), strict=True):
            table.append(row)
    times = {"plant_s": job["max_steps"] * SIGNATURE["sample_time_s"], "wall_s": time.monotonic() - started}
    return {name: pack(rows) for name, rows in tables.items()} | times | {"ending": "truncated"}


def serve(ticket: dict) -> None:
    link = zmq.Context().socket(zmq.DEALER)
    link.curve_serverkey = ticket["master_key"].encode()
    link.curve_publickey, link.curve_secretkey = ticket["keys"]["public"].encode(), ticket["keys"]["secret"].encode()
    link.immediate, link.linger = True, 0
    link.connect(f"tcp://{ticket['address']}")

    def send(kind: str, **fields: object) -> None:
        if link.poll(0, zmq.POLLOUT):  # What cannot go now is dropped.
            link.send(msgpack.packb({"version": 1, "type": kind, **fields}))

    instance, run, next_hello = uuid.uuid4().hex, None, 0.0
    while True:
        if time.monotonic() >= next_hello:
            send("hello", instance=instance, stage="mil", run=run, signature=SIGNATURE)
            next_hello = time.monotonic() + 1
        if not link.poll(100):
            continue
        message = msgpack.unpackb(link.recv())
        if message["type"] == "refusal":
            sys.exit(message["reason"])
        if message["type"] == "welcome" and message["task"]:
            run, next_hello = message["task"]["run"], 0.0
        if message["type"] == "assignment":
            job, policy_hash = message["job"], message["policy_hash"]
            episode = run_episode(job)
            send("result", id=uuid.uuid4().hex, job=job["id"], policy_hash=policy_hash, spooled=False, episode=episode)


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:  # noqa: PTH123
        serve(tomllib.load(file))
