"""The plant that a config names: opening it, and telling whether it has been edited."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from xilrl.config.schema import Config, Ppo
from xilrl.config.variation import extremes
from xilrl.errors import XilrlError
from xilrl.launch.signatures import require_match
from xilrl.minion.rigs.bridges import describe_rig
from xilrl.minion.rigs.logbook import Logbook
from xilrl.plants.catalogue import find_plant, plant_file, users_code, users_traceback
from xilrl.plants.plant import Plant
from xilrl.plants.variants import Variants, with_imperfections
from xilrl.plants.watchdog import PlantHungError, Watchdog
from xilrl.protocol.job import Stage
from xilrl.protocol.view import PlantView


def open_plant(config: Config) -> Plant:
    if config.plant.name is None:
        raise XilrlError("the config names no plant: set plant.name")
    return find_plant(config.plant.name)(config.plant.parameters, config.plant.gap)


@contextmanager
def opened_plant(config: Config) -> Iterator[Plant]:
    """Building or closing a class may reset its hardware, so that needs the rig as an episode does."""
    hardware = hardware_of(config)
    with Logbook(describe_rig(hardware)).exclusive() if hardware else nullcontext():
        plant = open_plant(config)
        try:
            yield plant
        finally:
            _close(plant)


@contextmanager
def variants_of(config: Config, nominal: Plant) -> Iterator[Variants]:
    """`nominal` is the config's plant."""
    choice = config.plant
    with closing(Variants(nominal, find_plant(str(choice.name)), choice.parameters, choice.gap)) as variants:
        yield variants


def require_variable(config: Config, nominal: Plant) -> None:
    """The plant is built at both ends of its ranges, so that a mistake shows now and not in some later episode."""
    for actions in extremes(config.algorithm.perturb) if isinstance(config.algorithm, Ppo) else ():
        try:
            with_imperfections(nominal, {"actions": actions})
        except XilrlError as error:
            raise XilrlError(f"algorithm.perturb: {error}") from None
    with variants_of(config, nominal) as variants:
        for variation in extremes(config.vary):
            try:
                signature = variants.plant(variation).signature
            except XilrlError as error:
                raise XilrlError(f"[vary] does not suit the plant: {error}") from None
            require_match(nominal.signature, signature, "[vary] changes the plant's signature")


def _close(plant: Plant) -> None:
    try:
        with Watchdog(plant.hang_after_s).watching("close"):
            plant.close()
    except PlantHungError:
        raise
    except Exception:
        report = users_traceback()
        raise XilrlError(f"the plant's close(), which may come before any reset, failed:\n{report}") from None


def require_simulated(config: Config) -> None:
    if hardware := hardware_of(config):
        raise XilrlError(f"{hardware} is hardware, which only `xilrl train`, `evaluate` and `minion` drive")


def declared_view(plant: Plant) -> PlantView | None:
    with users_code("the plant's report_view(), which comes before any reset, failed"):
        view = plant.report_view()
    if not isinstance(view, PlantView | None):
        raise XilrlError(f"the plant's report_view() must return an xilrl.PlantView, not {view!r:.80}")
    if problems := view and view.problems(plant.signature):
        raise XilrlError("\n  ".join(["the plant's report_view() does not suit its signature:", *problems]))
    return view


def hardware_of(config: Config) -> str | None:
    """The config's plant, if that is a rig."""
    return config.plant.name if config.plant.name and find_plant(config.plant.name).stage == "hil" else None


def with_plant(config: Config, plant: str | Path) -> Config:
    return config.replace(plant=config.plant.replace(name=str(plant), gap=None))


def fingerprint_of(name: str | None, stage: Stage) -> str | None:
    """Of the user's own plant, if its file is on this machine. In a HiL stage, only a class that is hardware counts."""
    file = plant_file(name) if name else None
    if not (name and file and file.is_file()) or (stage == "hil" and file.suffix.lower() == ".toml"):
        return None
    maker = find_plant(name)
    return maker.fingerprint() if maker.stage == stage else None


def first_fingerprint(config: Config) -> str | None:
    """Each rig may have a class of its own, so in a HiL stage the one that validates tells."""
    return fingerprint_of(config.plant.name, "mil") if config.stage == "mil" else None


def require_unedited(name: str | None, stage: Stage, fingerprint: str | None, remedy: str) -> None:
    if fingerprint and fingerprint_of(name, stage) not in (None, fingerprint):
        raise XilrlError(
            f"{name}, or a file that belongs to it, has been edited, so new results would not compare with the old. "
            f"Undo the edit, or {remedy}"
        )
