"""Which view a run is shown with: its plant's own, completed from its signature."""

from collections.abc import Mapping

from xilrl.measurements.units import product
from xilrl.plants.catalogue import built_in_view
from xilrl.protocol.signals import RewardTerm
from xilrl.protocol.signature import Signature
from xilrl.protocol.view import TARGET_SPEED, Lane, PlantView, Quantity, term_signal
from xilrl.runs.folder import Run
from xilrl.runs.view import stored_view


def view_of(run: Run) -> PlantView:
    """No user's plant is loaded for this: it may be missing here, be hardware, or come from a stranger."""
    config, signature = run.config(), run.info().signature
    own = stored_view(run) or built_in_view(config.plant.name, config.plant.parameters, signature) or PlantView()
    return _from_signature(signature, config.reward).replace(**{name: part for name, part in own if part})


def _from_signature(signature: Signature, weights: Mapping[str, float]) -> PlantView:
    terms = [term for term in signature.plant_rewards if weights.get(term.name, term.weight)]
    corrections = [term_signal(term.name) for term in signature.rewards if term.source == "correction"]
    integrals = {term_signal(term.name): integral_of(term) for term in terms}
    first, *others = [*integrals] or [""]
    return PlantView(
        quantities=integrals,
        lanes=(
            *(Lane(signal=a.name, label=f"Action: {a.name}", actuator=True, held=True) for a in signature.actions),
            *(Lane(signal=term_signal(term.name), label=f"Reward term: {term.name}") for term in terms),
            *(Lane(signal=name, label="Correction by the limits", full_scale=1e-3) for name in corrections),
            Lane(signal=TARGET_SPEED, label="Speed of the drive cycle"),
            *(Lane(signal=observation.name, label=observation.name) for observation in signature.observations),
        ),
        trade_off=(first, others[0]) if others else None,
    )


def integral_of(term: RewardTerm) -> Quantity:
    unit = product(term.unit or "1", "s")
    return Quantity(label=f"{term.name}, integrated", unit=unit, better="lower" if term.kind == "cost" else "higher")
