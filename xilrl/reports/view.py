"""Which view a run is shown with: its plant's own, completed from its signature."""

from collections.abc import Mapping

from xilrl.plants.catalogue import built_in_view
from xilrl.protocol.signals import Action
from xilrl.protocol.signature import Signature
from xilrl.protocol.view import TARGET_SPEED, Lane, PlantView, term_signal
from xilrl.reports.subject import total_of
from xilrl.runs.folder import Run
from xilrl.runs.view import stored_view


def view_of(run: Run) -> PlantView:
    """No user's plant is loaded for this: it may be missing here, be hardware, or come from a stranger."""
    config, signature = run.config(), run.info().signature
    own = stored_view(run) or built_in_view(config.plant.name, config.plant.parameters, signature) or PlantView()
    view = _from_signature(signature, config.reward).replace(**{name: part for name, part in own if part})
    shown = {lane.signal for lane in view.lanes}
    corrected = [_lane_of(action) for action in signature.actions if action.base and action.name not in shown]
    return view.replace(lanes=[*view.lanes, *corrected])


def _lane_of(action: Action) -> Lane:
    return Lane(signal=action.name, label=f"Action: {action.name}", actuator=True, held=True)


def _from_signature(signature: Signature, weights: Mapping[str, float]) -> PlantView:
    """Without what xilrl has added for the controller, which would crowd out the plant's own signals."""
    weighted = [term for term in signature.rewards if weights.get(term.name, term.weight)]
    terms = [term for term in weighted if term.source not in ("correction", "failure") and not term.added]
    drawn = [term for term in terms if term.source != "travel"]  # An action's lane tells its travel.
    corrections = [term_signal(term.name) for term in signature.rewards if term.source == "correction"]
    integrals = {term_signal(term.name): total_of(term, signature.sample_time_s)[1] for term in terms}
    first, *others = [*integrals] or [""]
    return PlantView(
        quantities=integrals,
        lanes=(
            *map(_lane_of, signature.actions),
            *(Lane(signal=term_signal(term.name), label=f"Reward term: {term.name}") for term in drawn),
            *(Lane(signal=name, label="Correction by the limits", full_scale=1e-3) for name in corrections),
            Lane(signal=TARGET_SPEED, label="Speed of the drive cycle"),
            *(Lane(signal=signal.name, label=signal.name) for signal in signature.observations if not signal.added),
        ),
        trade_off=(first, others[0]) if others else None,
    )
