import shlex
import shutil
import tomllib

import numpy as np
import pytest
from typer.testing import CliRunner

import xilrl
from tests.reports.level_loop import derived, ended_run
from tests.reports.pages import Page
from xilrl import Derivation, Observation, RewardTerm
from xilrl.cli.app import app
from xilrl.cli.display import Training
from xilrl.config.loading import load_config, parse_override
from xilrl.launch.new_run import prepare
from xilrl.master.stopping import StoppingCriteria
from xilrl.plants.fmu.description import ObservationEntry
from xilrl.protocol.timing import RigTime, Timing
from xilrl.reports.diagnosis.actuators import chatter
from xilrl.reports.diagnosis.evidence import Evidence
from xilrl.reports.diagnosis.loss import Loss
from xilrl.reports.diagnosis.offsets import settled_cost
from xilrl.reports.subject import Subject
from xilrl.runs.folder import Launch, Run
from xilrl.runs.signals import signals_of

GENTLE, HARSH, FULL = {"error": 0.02}, {"error": 2}, {1: 5}
"""1 % of the pump for each cm, which leaves 5 cm; 100 %, which is unstable; and the pump at its end."""
OPEN_LOOP = {"target": 0.02027, 1: -1.0137}
"""Right in the steady state, and slower than the reference."""
PI = {"error": 0.02, "sum": 0.004}
BLIND = Timing(spent=RigTime())


def seeing(*signals):
    return lambda signature: signature.replace(observations=[*signature.observations, *signals])


def integral(limit, **keys):
    return seeing(derived("sum", "integral", "error", limit=limit, **keys))


def correcting(signature):
    return signature.with_residual(0.25)


def acting(**changes):
    return lambda signature: signature.replace(actions=[signature.actions[0].replace(**changes)])


@pytest.fixture
def run(tmp_path):
    return tmp_path / "my run"


def findings(run):
    found = xilrl.diagnose(run).findings
    return {f.kind: (f.text.replace("\N{NO-BREAK SPACE}", " "), f.step.code) for f in found}


def settings_of(command):
    words = shlex.split(command)
    return dict(parse_override(words[place + 1]) for place, word in enumerate(words) if word == "--set")


@pytest.mark.parametrize(
    ("gains", "options", "kinds", "words"),
    [
        (GENTLE, {}, "offset", "`error` has an offset: it settles 5.00 cm from zero"),
        (GENTLE, {"noise": 0.2}, "offset", "has no integral of it"),
        (GENTLE, {"noise": 2.0}, "offset chatter", "has an offset"),
        (GENTLE, {"edit": integral(5000)}, "offset", "sees its integral"),
        (PI, {"edit": integral(5)}, "offset", "`sum` stands at its limit of 5 cm"),
        (PI, {"edit": integral(5, added=True)}, "offset", "sees its integral"),
        (PI, {"edit": integral(500)}, "unknown", "recognises no cause"),
        (OPEN_LOOP, {}, "unknown", "recognises no cause"),
        (OPEN_LOOP, {"noise": 1.0}, "unknown", "recognises no cause"),
        ({"target": 0.02, "level": -0.02}, {"sees_error": False}, "offset", "The cost `error` settles at 5.00 cm"),
        (OPEN_LOOP, {"sees_error": False}, "unknown", "recognises no cause"),
        (HARSH, {}, "chatter gain", "`pump` chatters with a period of about 1 s"),
        (HARSH, {"edit": integral(500)}, "chatter", "against the reference's 60.0 %"),
        ({"error": 0.5}, {"lags": 3}, "chatter", "runs in a limit cycle with a period of about 14 s"),
        (
            FULL,
            {},
            "saturation",
            "at 100 % for 100 % of the drive, and under the reference for 0 %. The reference does",
        ),
        (FULL, {"edit": acting(high=65)}, "saturation", "widen its `high`"),
        (FULL, {"edit": acting(span=(0, 45))}, "saturation", "as far as the network of `--from` reaches"),
        (HARSH, {"blind": BLIND}, "chatter gain", "travels 17,853 % in the drive. Put"),
        (FULL, {"blind": BLIND}, "saturation", "for 100 % of the drive. If the actuator"),
        ({"error": 0.5}, {"lags": 3, "blind": BLIND}, "chatter", "runs in a limit cycle"),
        (OPEN_LOOP, {"blind": BLIND}, "unknown", "does not tell its own controller's actions"),
        (OPEN_LOOP, {"behind": (2, 1, 0)}, "improving", "over the last 1,000 of 3,000 steps"),
        (OPEN_LOOP, {"behind": (2, 0.01, 0)}, "unknown", "no clear rise"),
        (OPEN_LOOP, {"behind": (*[0.5] * 6, 0.9, 0, 0.9)}, "unknown", "no clear rise"),
        (OPEN_LOOP, {"behind": (0,)}, "short", "too few to show a trend"),
        (FULL, {"overflow": 90, "failures": (10, 8, 2)}, "improving", "20 % of the training episodes failed"),
        (FULL, {"overflow": 90, "failures": (10, 8, 8)}, "unknown", "recognises no cause"),
        (FULL, {"overflow": 90, "failures": (0, 0, 0)}, "failure", "No training episode failed"),
    ],
)
def test_what_is_seen_in_an_agent_that_stands_alone(run, gains, options, kinds, words):
    found = findings(ended_run(run, gains, **options))
    assert list(found) == [*kinds.split(), "correction"]
    assert words in found[kinds.split()[0]][0]


@pytest.mark.parametrize(
    ("gains", "options", "kinds", "words"),
    [
        (FULL, {"edit": correcting}, "saturation", "The correction of `pump` is saturated at +25 % for 100 %"),
        ({1: 0.5}, {"edit": correcting}, "unknown", "recognises no cause"),
        ({"error": 1, 1: -6}, {"discrete": True}, "offset chatter", "172 switches in the drive, against 23"),
        ({1: 1}, {"discrete": True}, "stuck", "stays at 1 throughout the drive, while the reference switches 23 times"),
        (FULL, {"overflow": 50, "failures": (9, 9)}, "failure short", "only 2 cycles"),
    ],
)
def test_no_correction_is_proposed_where_it_cannot_be_had(run, gains, options, kinds, words):
    found = findings(ended_run(run, gains, **options))
    assert list(found) == kinds.split()
    assert words in found[kinds.split()[-1]][0]


def test_an_offset_is_found_in_what_a_term_is_taken_of_and_an_added_one_is_named_by_its_sides(run):
    def filtered(signature):
        lack = derived("lack", "difference", "target", "level", added=True)
        smooth = derived("smooth", "low_pass", "lack", time_constant_s=1.0)
        term = RewardTerm(name="square", unit="", source="square", of="smooth")
        return seeing(lack, smooth)(signature).replace(rewards=[*signature.rewards, term])

    ended_run(run, {"lack": 0.02}, sees_error=False, edit=filtered)
    seen = [finding.seen.partition(" has")[0] for finding in xilrl.diagnose(run).findings if finding.kind == "offset"]
    assert seen == ["`smooth`", "`target` minus `level`"]


def test_the_cost_of_an_error_that_swings_has_not_settled(run):
    subject = Subject(Run(ended_run(run, {"error": 0.5}, lags=3)), "")
    assert settled_cost(subject, Loss.of(subject), Evidence.of(subject), np.zeros(240, bool)) is None


def test_a_rig_that_keeps_its_actions_to_itself_does_not_make_a_limit_cycle_of_following_a_target(run):
    evidence = Evidence.of(subject := Subject(Run(ended_run(run, OPEN_LOOP, blind=BLIND)), ""))
    swinging = evidence.agent._replace(actions=50 + 20 * np.sin(np.arange(240) / 3)[:, None])
    assert chatter(subject, Loss.of(subject), evidence._replace(agent=swinging)) is None


def test_there_is_none_for_a_winner_or_a_run_that_goes_on(tmp_path):
    assert xilrl.diagnose(ended_run(tmp_path / "wins", {"error": 1}, discrete=True)) is None
    assert xilrl.diagnose(ended_run(tmp_path / "paused", GENTLE, state="paused")) is None
    stopped = ended_run(tmp_path / "stopped", OPEN_LOOP, behind=(2, 1, 0), state="stopped")
    assert findings(stopped)["improving"][1] == f"xilrl resume {stopped}"


@pytest.mark.parametrize(
    ("bonus", "words"),
    [
        (20, "of 3,578 is 1,142 (24 %) behind the reference's 4,720. It loses all of that in `error`"),
        (0.34, "is 1,142 behind the reference's 1.6"),
        (1 / 3, "is 1,142 behind the reference's"),
    ],
)
def test_a_share_is_given_only_of_a_return_that_has_a_size(run, bonus, words):
    loss = xilrl.diagnose(ended_run(run, GENTLE, bonus=bonus)).loss.replace("\N{NO-BREAK SPACE}", " ")
    assert words in loss
    assert loss.endswith("comes to 611 cm·s in an episode against the reference's 40.0 cm·s.")


@pytest.mark.parametrize(
    ("gains", "options", "kind", "settings"),
    [
        # It is 458 behind, and travels 17,853 - 60 % more.
        (HARSH, {}, "chatter", {"reward.travel": 0.026}),
        (HARSH, {"config": {"reward": {"travel": 0.1}}}, "chatter", {"reward.travel": 0.23}),
        # The reference's 60 % of travel may cost a quarter of its 80.
        (GENTLE, {"noise": 2.0}, "chatter", {"reward.travel": 0.33}),
        (GENTLE, {}, "correction", {"algorithm.residual": 0.25}),
        (FULL, {"edit": correcting}, "saturation", {"algorithm.residual": 0.5}),
        (FULL, {}, "saturation", {"algorithm.lr": 0.00033}),
        ({1: 1}, {"discrete": True}, "stuck", {"algorithm.entropy_coeff": 0.02}),
    ],
)
def test_a_proposed_run_is_accepted(run, gains, options, kind, settings):
    command = findings(ended_run(run, gains, **options))[kind][1]
    words = shlex.split(command)
    assert settings_of(command) == settings
    assert words[:5] == ["xilrl", "train", str(run / "config.toml"), "--out", f"{run}-{min(settings).split('.')[1]}"]
    assert ("--from" in words) == (kind == "chatter")
    prepare(load_config(words[2], settings), settings, Launch(), None)


def test_a_longer_run_passes_every_limit_that_it_has(run):
    stop = {"cycles": 3, "steps": 3000, "plant_hours": 0.42}
    command = findings(ended_run(run, OPEN_LOOP, behind=(2, 0.2, 0), config={"stop": stop}))["improving"][1]
    assert settings_of(command) == {"stop.cycles": 9, "stop.steps": 9000, "stop.plant_hours": 1.2}
    criteria = StoppingCriteria(Run(run).config(settings_of(command)), None, None)
    assert criteria.reason_to_stop(Run(run).status().progress) is None


def test_a_rig_is_not_asked_to_train_from_nothing(run):
    found = findings(ended_run(run, HARSH, config={"stage": "hil"}))
    assert "a new simulated stage with `--set algorithm.residual=0.25`" in found["correction"][0]
    assert (found["correction"][1], "--from" in found["chatter"][1]) == ("", True)


def test_the_proposed_integral_is_an_observation_in_python_and_in_a_description(tmp_path):
    rule = Derivation(operation="integral", of=("error",), limit=300)
    code = findings(ended_run(tmp_path / "python", GENTLE))["offset"][1]
    assert eval(code) == Observation(name="error_integral", unit="cm·s", low=-300, high=300, derived=rule)
    code = findings(ended_run(tmp_path / "fmu", GENTLE, config={"plant": {"name": "tank.toml"}}))["offset"][1]
    assert ObservationEntry.parse(tomllib.loads(f"entry = {code}")["entry"], "it").derived == rule


@pytest.mark.parametrize("spoil", [shutil.rmtree, lambda folder: (folder / "reference.safetensors").write_text("?")])
def test_without_drives_it_says_so(run, spoil):
    spoil(ended_run(run, GENTLE) / "drives")
    assert "no readable drives" in findings(run)["unknown"][0]


@pytest.mark.parametrize("options", [{}, {"overflow": 90, "failures": (10, 8, 2)}])
def test_the_console_the_status_and_the_page_tell_the_same(tmp_path, capsys, options):
    run = ended_run(tmp_path / "a<b>", FULL, **options)
    Training(run).end(xilrl.status(run))
    diagnosis, page = xilrl.diagnose(run), Page(run).text
    for shown in (capsys.readouterr().out, CliRunner().invoke(app, ["status", str(run)]).stdout, page):
        for text in (diagnosis.loss, *(part for f in diagnosis.findings for part in (f.text, f.step.code))):
            assert "".join(text.replace("`", "").split()) in "".join(shown.replace("`", "").split())
    assert page.index("Why the agent loses") < page.index("Learning")


def test_added_inputs_stay_out_of_the_plots_and_come_last_in_the_traces(run):
    added = [derived(f"smooth_{n}", "low_pass", "error", time_constant_s=n + 1, added=True) for n in range(12)]
    page = Page(ended_run(run, {1: 0.5}, edit=lambda signature: correcting(seeing(*added)(signature))))
    lanes = [figure for figure in page.figures if "dx" in figure["data"][0]]
    assert len(lanes) == 6  # The action, two terms and three observations.
    assert "Not drawn: 12 inputs" in page.text
    (_, agent), (_, base) = (page.lines("Action: pump [%]", name)[0] for name in ("Agent", "Before the correction"))
    np.testing.assert_allclose(agent - base, 25 * np.tanh(0.5), rtol=1e-5)
    subject = Subject(Run(run), "")
    driven = subject.drives()[0][0]
    names = list(signals_of(subject.signature, {}, driven.scenario, driven.episode))
    assert names[3:7] == ["pump", "reward_error", "reward_yield", "smooth_0"]


def test_a_discrete_action_is_drawn_in_steps_with_its_switches_also_in_a_plants_own_view(run):
    ended_run(run, {"error": 1, 1: -6}, discrete=True)
    (run / "view.json").write_text(
        '{"version": 1, "view": {"lanes": [{"signal": "pump", "label": "P", "actuator": true}]}}'
    )
    page = Page(run)
    assert [trace["line"]["shape"] for trace in page.panel("P")] == ["hv", "hv"]
    assert "Switches: agent 172, reference 23" in str(page.figures)
