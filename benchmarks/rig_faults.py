"""Inject each fault into the virtual rig, in real time and through each driver, and see who is in charge.

The minion is a process of its own that runs one job through the bridge, so that it can be killed and stalled.
The name of a way, as an argument, measures only that one.
"""

import json
import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w

import xilrl
from xilrl.launch.rigs import require_passed
from xilrl.minion.rigs.probe import resting_policy
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.wired_bridge import WiredBridge
from xilrl.plants.cycles.library import load_cycle
from xilrl.protocol.job import Job, Scenario

WAYS = {"XCP, on the target": "rig.toml", "XCP, on the PC": "rig-xcp-pc.toml", "CAN, on the PC": "rig-can.toml"}
BUSES = {"CAN with E2E, on the PC": {"can": {"e2e": 1}}}
WAYS |= dict.fromkeys(BUSES, "rig-can.toml")
ECU = {"daq": "dynamic", "seed_and_key": True, "pages": True, "extension": 1}
SERVERS = {
    "TCP": ECU | {"one_client": True},
    "UDP": ECU | {"protocol": "udp", "loss": 0.02, "packet_bytes": 32},
    "CAN": ECU | {"protocol": "can"},
    "CAN FD": ECU | {"protocol": "can_fd", "daq": "static"},
}
for protocol, server in SERVERS.items():
    for place, name in (("target", "rig.toml"), ("PC", "rig-xcp-pc.toml")):
        WAYS[way := f"ECU on {protocol}, on the {place}"], BUSES[way] = name, {"xcp": server}
ON_CAN = ("bus_off", "bad_crc", "stuck_counter")
ON_THE_RIG = ("corrupt_weights", "silent_bus", "frozen_sensor", "nan", *ON_CAN)
PERIOD_S, AT_S, RESETS_OF_THE_CHECK = 0.2, 2.0, 2


def events(rig: Path) -> list[dict]:
    return [json.loads(line) for line in rig.with_name("events.jsonl").read_text().splitlines()]


def minion(rig: Path, results) -> None:
    file = RigFile.read(rig)
    hidden = file.settings.block.hidden if file.settings.block else []
    calm = resting_policy(file.signature, hidden, file.limits.fallback, file.limits.explore)
    wild = calm.replace(layers=(*calm.layers[:-1], calm.layers[-1].replace(bias=np.array([0.0, 1.0]))))
    scenario = Scenario(purpose="train", drive=load_cycle("wltc3b").segment(1210, 10))
    with closing(WiredBridge(file, trained=False)) as bridge:
        results.put(bridge.run(Job(id="fault", policy=wild, scenario=scenario, max_steps=50)))


def suffer(rig: Path, fault: str) -> str:
    context, seen = multiprocessing.get_context("spawn"), len(events(rig))
    results = context.SimpleQueue()
    process = context.Process(target=minion, args=(rig, results))
    process.start()
    if fault not in ON_THE_RIG:
        while not any(event["event"] == "engaged" for event in events(rig)[seen:]) and process.is_alive():
            time.sleep(0.01)
        time.sleep(AT_S)
        os.kill(process.pid, signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
        struck_unix_s = time.time()
        time.sleep(1)
        if fault != "killed":
            os.kill(process.pid, signal.SIGCONT)
    process.join()
    time.sleep(2)  # The fault passes.
    episode, log = None if fault == "killed" else results.get(), events(rig)[seen:]
    if not (back := next((e for e in log if e["event"] in ("released", "timed_out", "vetoed")), None)):
        assert not any(event["event"] == "engaged" for event in log)
        return f"never lost | none | {episode.steps} | 0"
    first = next(event for event in log if event["event"] in ("block_ended", back["event"]))
    if fault in ON_THE_RIG:
        struck_s = next(event["rig_s"] for event in log if event["event"] == "fault")
    else:
        struck_s = struck_unix_s - min(event["unix_s"] - event["rig_s"] for event in events(rig))
    sound_until_s = AT_S if fault in ON_THE_RIG else first["drive_s"]
    kept = episode.steps if episode else 0
    damaged = int((np.arange(kept + 1) * PERIOD_S >= sound_until_s - 1e-6).sum()) if kept else 0
    low, high = back["commands"]
    return f"{(first['rig_s'] - struck_s) / PERIOD_S:.1f} | {low:.1f} to {high:.1f} | {kept} | {damaged}"


def matrix(way: str) -> list[str]:
    kinds = ON_THE_RIG[WAYS[way] != "rig.toml" :]  # Weights travel only to a target.
    kinds = [kind for kind in kinds if kind not in ON_CAN or "can" in BUSES.get(way, {})]
    # Corrupt weights end their job before its reset.
    resets = np.cumsum([RESETS_OF_THE_CHECK + 1, *(kind != "corrupt_weights" for kind in kinds)]).tolist()
    faults = [{"kind": kind, "at_s": AT_S, "reset": reset} for kind, reset in zip(kinds, resets, strict=False)]
    with TemporaryDirectory() as folder:
        (gap := Path(folder, "gap.toml")).write_text(
            tomli_w.dumps({"reset_s": 0.4, "faults": faults} | BUSES.get(way, {}))
        )
        # On classic CAN, the usual weights would still be on their way when the fault that corrupts them has passed.
        hidden = [8] if BUSES.get(way, {}).get("xcp") == SERVERS["CAN"] else None
        with xilrl.virtual_rig(folder, gap=gap, hidden=hidden) as path:
            require_passed(rig := path.with_name(WAYS[way]))
            return [f"| {way} | {fault} | {suffer(rig, fault)} |" for fault in (*kinds, "stalled", "killed")]


if __name__ == "__main__":
    print("| Way | Fault | Periods until the rig's controller is back | Commands, %/s | Steps kept | Damaged |")
    print("|---|---|---|---|---|---|")
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        for rows in map(matrix, sys.argv[1:]) if sys.argv[1:] else pool.map(matrix, WAYS):
            print(*rows, sep="\n")
