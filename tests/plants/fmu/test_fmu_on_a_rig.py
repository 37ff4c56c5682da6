import shutil
from contextlib import closing

import numpy as np
import tomli_w

from tests.minion.rigs.bench import Bench
from tests.plants.fmu.test_fmu_plant import CART, FORCE
from tests.samples import job
from xilrl.minion.rollout import run_job


def test_an_fmu_starts_from_its_readback_in_simulation_and_on_the_virtual_rig(cart_fmus, tmp_path):
    shutil.copy(cart_fmus / "cart2.fmu", tmp_path / "cart.fmu")
    force = FORCE | {"rate_limit": 10, "readback": 6, "reference": 2}
    (tmp_path / "cart.toml").write_text(tomli_w.dumps(CART | {"actions": [force]}))
    rig = Bench(tmp_path, "target", plant=str(tmp_path / "cart.toml"))
    with closing(rig.machine.model) as model:
        assert "the right way" in rig.check()["force"].text
        with closing(rig.bridge(approved=False)) as bridge:
            on_the_rig = bridge.run(job(None, 6))
        simulated = run_job(model, job(None, 6))
    assert simulated.applied[:, 0].tolist() == [5, 4, 3, 2, 2, 2]
    np.testing.assert_allclose(on_the_rig.observations, simulated.observations, rtol=1e-6)
