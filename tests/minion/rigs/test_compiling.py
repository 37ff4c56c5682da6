"""With an empty cache, numba takes many seconds over a function. Nobody may be waiting for an answer then."""

import gc
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context

import pytest
from numba.extending import is_jitted

from tests.minion.rigs.bench import Bench, rig_job
from tests.minion.rigs.test_plant_bridge import TASK, Cooler, bridge_to


def compiled(package="xilrl"):
    functions = (found for found in gc.get_objects() if is_jitted(found))
    return {(f.__name__, str(types)) for f in functions if f.__module__.startswith(package) for types in f.signatures}


def compiled_late(bridge, job):
    before = compiled()
    training = job.replace(scenario=job.scenario.replace(purpose="train"))
    assert [bridge.run(one).ending for one in (training, job, job.replace(policy=None))] == ["truncated"] * 3
    return compiled() - before


def with_the_virtual_rig(folder, policy_on, paced):
    rig = Bench(folder, policy_on, paced=paced)
    ready = compiled(virtual := "xilrl.plants")
    assert ready
    with closing(rig.bridge()) as bridge:
        return compiled_late(bridge, rig_job(purpose="validate")) | (compiled(virtual) - ready)


def with_a_plant_class():
    with bridge_to(Cooler()) as bridge:
        return compiled_late(bridge, TASK)


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@pytest.mark.parametrize(("policy_on", "paced"), [("pc", True), ("target", False)])
def test_nothing_is_compiled_once_the_virtual_rig_and_its_minion_are_ready(tmp_path, policy_on, paced):
    assert in_a_new_process(with_the_virtual_rig, tmp_path, policy_on, paced) == set()


def test_nothing_is_compiled_while_a_plant_class_is_driven():
    assert in_a_new_process(with_a_plant_class) == set()
