"""The schema of a config. docs/config.md explains it to users."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from xilrl.protocol.job import MAX_EPISODE_STEPS, Stage
from xilrl.protocol.policy import Activation
from xilrl.protocol.record import Settings
from xilrl.protocol.signature import Signature
from xilrl.runs.pretraining import Pretraining

Steps = Annotated[int, Field(gt=0, le=MAX_EPISODE_STEPS)]
Widths = Annotated[list[Annotated[int, Field(gt=0, le=2048)]], Field(min_length=1, max_length=12)]
Share = Annotated[float, Field(ge=0, le=1)]


class PlantChoice(Settings):
    name: str | None = None
    parameters: dict[str, JsonValue] = Field(default_factory=dict)


class Episodes(Settings):
    steps: Steps | None = None
    drive_cycles: list[str] | None = None
    speed_unit: str | None = None
    repeats: Annotated[int, Field(gt=0, le=64)] = 1


class Validation(Settings):
    every: PositiveInt = 5
    episodes: Annotated[int, Field(gt=0, le=10_000)] = 1
    drive_cycles: list[str] | None = None
    fall_back: bool | None = None
    tolerance: NonNegativeFloat = 0.05


class AlgorithmBase(Settings):
    """What all learners have."""

    steps_per_cycle: Steps = 4096
    hidden: Widths = Field(default=[64, 64])
    activation: Activation = "tanh"
    lr: NonNegativeFloat = 1e-3
    lr_half_life_cycles: PositiveFloat | None = None
    gamma: Annotated[float, Field(ge=0, lt=1)] = 0.98
    minibatch: Annotated[int, Field(gt=1, le=2**20)] = 256
    critic_first_cycles: NonNegativeInt | None = None
    compile: bool | None = None

    def lr_decay(self, cycle: int) -> float:
        """The factor on all learning rates in this cycle, which counts from 1."""
        return float(0.5 ** ((cycle - 1) / self.lr_half_life_cycles)) if self.lr_half_life_cycles else 1.0


class Ppo(AlgorithmBase):
    name: Literal["ppo"] = "ppo"
    epochs: Annotated[int, Field(gt=0, le=1000)] = 10
    gae_lambda: Share = 0.95
    clip: PositiveFloat = 0.2
    kl_coeff: NonNegativeFloat = 0.0
    kl_target: PositiveFloat = 0.01
    value_coeff: NonNegativeFloat = 1.0
    entropy_coeff: NonNegativeFloat = 0.0
    initial_std: PositiveFloat = 1.0

    @property
    def updates_per_cycle(self) -> int:
        return -(-self.epochs * self.steps_per_cycle // self.minibatch)


class OffPolicy(AlgorithmBase):
    """The defaults are DDPG's."""

    name: Literal["ddpg", "td3"] = "ddpg"
    steps_per_cycle: Steps = 1000
    activation: Activation = "relu"
    critic_hidden: Widths = Field(default=[64, 64])
    critic_lr: NonNegativeFloat | None = None
    tau: Annotated[float, Field(gt=0, le=1)] = 0.01
    noise_std: PositiveFloat = 0.2
    warm_up_steps: Annotated[int, Field(ge=0, le=MAX_EPISODE_STEPS)] = 1000
    replay_steps: Steps = 1_000_000
    updates_per_step: Annotated[float, Field(gt=0, le=1000)] = 0.5
    overlap: bool = True
    horizon: Annotated[int, Field(gt=0, le=100)] = 1
    saturation_coeff: NonNegativeFloat = 0.01
    target_acts: bool = False
    critics: Literal[1, 2] = 1
    actor_every: Annotated[int, Field(gt=0, le=100)] = 1
    target_noise_std: NonNegativeFloat = 0.0

    @property
    def updates_per_cycle(self) -> int:
        return round(self.updates_per_step * self.steps_per_cycle)


class Td3(OffPolicy):
    name: Literal["td3"] = "td3"
    critics: Literal[1, 2] = 2
    actor_every: Annotated[int, Field(gt=0, le=100)] = 2
    target_noise_std: NonNegativeFloat = 0.2


Algorithm = Ppo | OffPolicy
ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": Ppo, "ddpg": OffPolicy, "td3": Td3}


class TwinSettings(Settings):
    enabled: bool | None = None
    disturbances: list[str] | None = None
    exploration: PositiveFloat = 1.5
    history: Annotated[int, Field(ge=2, le=100)] = 4
    fit_updates: Annotated[int, Field(gt=0, le=10**6)] = 2000
    memory_steps: Annotated[int, Field(gt=0, le=2 * 10**6)] = 200_000
    inherit: bool = True
    caution: NonNegativeFloat = 1.0
    rounds: Annotated[int, Field(gt=0, le=10_000)] = 60
    steps_per_round: Steps | None = None
    horizon: Steps = 80


class Stop(Settings):
    cycles: PositiveInt | None = None
    steps: PositiveInt | None = None
    plant_hours: PositiveFloat | None = None
    plateau: PositiveInt | None = None
    plateau_gain: NonNegativeFloat = 0.005

    def share_done(self, cycles: int, steps: int, plant_s: float) -> float:
        """How near the nearest limit is. The run is over at 1."""
        used = ((cycles, self.cycles), (steps, self.steps), (plant_s / 3600, self.plant_hours))
        return max((value / limit for value, limit in used if limit), default=0.0)


class Checkpoints(Settings):
    every: PositiveInt = 10


class FleetSettings(Settings):
    timeout_s: Annotated[float, Field(ge=3)] = 20.0
    max_failures: PositiveInt = 5
    spool_after_s: NonNegativeFloat = 2.0


class Config(Settings):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    stage: Stage = "mil"
    plant: PlantChoice = PlantChoice()
    signature: Signature | None = None
    reward: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    episodes: Episodes = Episodes()
    validation: Validation = Validation()
    algorithm: Algorithm = Ppo()
    twin: TwinSettings = TwinSettings()
    pretrain: Pretraining = Pretraining()
    stop: Stop = Stop()
    checkpoints: Checkpoints = Checkpoints()
    fleet: FleetSettings = FleetSettings()

    @property
    def uses_twin(self) -> bool:
        by_default = self.stage == "hil" and self.algorithm.name == "ppo"
        return by_default if self.twin.enabled is None else self.twin.enabled

    @property
    def falls_back(self) -> bool:
        return self.stage == "hil" if self.validation.fall_back is None else self.validation.fall_back
