from tests.chaos import run_campaign


def test_no_episode_is_lost_or_counted_twice_under_faults(tmp_path):
    audit = run_campaign(tmp_path, faults=8, seed=5)
    assert len(audit["faults"]) == 4
    assert audit["finished"] > 10
    assert (audit["lost"], audit["stored twice"], audit["steps miscounted"]) == (0, 0, 0)
    assert -2 * audit["late"] <= audit["plant time miscounted"] <= 0  # A late one counts from the next cycle on.
    assert audit["plant time not shown"] == 0
    assert audit["same as undisturbed"]
