"""The schema of a config. Its docstrings are for users: `make docs` writes docs/config.md from them."""

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from xilrl.config.pretraining import Pretraining
from xilrl.config.requirements import Requirement
from xilrl.config.variation import checked_ranges
from xilrl.errors import XilrlError
from xilrl.protocol.job import MAX_EPISODE_STEPS, Stage
from xilrl.protocol.policy import Activation
from xilrl.protocol.record import Settings
from xilrl.protocol.signature import Signature

Steps = Annotated[int, Field(gt=0, le=MAX_EPISODE_STEPS)]
Widths = Annotated[list[Annotated[int, Field(gt=0, le=2048)]], Field(min_length=1, max_length=12)]
Share = Annotated[float, Field(ge=0, le=1)]
Ranges = Annotated[dict[str, JsonValue], AfterValidator(checked_ranges)]


class PlantChoice(Settings):
    name: str | None = None
    """A built-in plant, a Python file, an FMU's description or `gym:ID`: see [own plants](own-plants.md)."""
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    """Passed to the plant. They do not reach a rig that has a rig file."""
    gap: dict[str, JsonValue] | None = None
    """A [gap file](virtual-rig.md#the-gap-file) or its tables: the model then has these imperfections, in simulation
    and on the virtual rig."""


class Episodes(Settings):
    steps: Steps | None = None
    """The length of a training episode. Unset: the plant's."""
    drive_cycles: list[str] | None = None
    """[Names or files](drive-cycles.md), of which training drives random segments. Unset: the plant's."""
    speed_unit: str | None = None
    """`km/h`, `m/s` or `mph`, for cycle files that state none."""
    repeats: Annotated[int, Field(gt=0, le=64)] = 1
    """How often each segment is driven, which helps [PPO](#ppo) to tell the agent's effect from the driver's."""
    generated: Share = 0.0
    """In simulation, the share of the segments that are [generated](requirements.md#varied-driving) and not taken from
    `drive_cycles`."""
    grade_percent: Annotated[float, Field(ge=0, le=30)] | None = None
    """The steepest hill of a generated drive. Unset: that of `drive_cycles`."""


class Validation(Settings):
    """A validation drives the agent without exploration, with the same seeds in every run."""

    every: PositiveInt = 5
    """Cycles between validations. The last cycle always has one."""
    episodes: Annotated[int, Field(gt=0, le=10_000)] = 1
    """Starts for each drive cycle, or in all where the plant follows none."""
    drive_cycles: list[str] | None = None
    """Each is driven whole. Unset: the training's."""
    varied: Annotated[int, Field(ge=0, le=10_000)] | None = None
    """In simulation, further episodes that are drawn as training's are. They count in the choice of the best
    checkpoint. Unset: as many as `episodes` and at least 8, if `vary` or `episodes.generated` is set."""
    unseen: Annotated[int, Field(ge=0, le=10_000)] | None = None
    """In simulation, the [new scenarios](requirements.md#the-headline) on which the best checkpoint is scored when the
    run ends. Unset: up to 100, with at most a tenth of the training's steps."""
    fall_back: bool | None = None
    """After a validation that fails or is clearly worse than the best, training [goes
    back](transfer.md#stopping-and-falling-back) to the best checkpoint. Unset: in a `hil` stage."""
    tolerance: NonNegativeFloat = 0.05
    """Clearly worse means below the best return by more than this share of its size."""


class AlgorithmBase(Settings):
    """Keys in a table such as `[algorithm.td3]` count only while that algorithm is chosen.

    So one file can hold settings for each. Rewards are divided by their running size before a learner sees them, so no
    setting depends on their scale.
    """

    steps_per_cycle: Steps = 4096
    """Training steps to collect from the plant in each cycle. At least one whole episode is run."""
    hidden: Widths = Field(default=[64, 64])
    """The widths of the actor's layers, and with PPO the critic's. `--from` needs the checkpoint's."""
    activation: Activation = "tanh"
    """Of the hidden layers. `--from` needs the checkpoint's."""
    lr: NonNegativeFloat = 1e-3
    """Adam's learning rate."""
    lr_half_life_cycles: PositiveFloat | None = None
    """All learning rates halve in this many cycles. Unset: they stay."""
    gamma: Annotated[float, Field(ge=0, lt=1)] = 0.98
    """The discount per step."""
    minibatch: Annotated[int, Field(gt=1, le=2**20)] = 256
    """Steps in each gradient update."""
    residual: Annotated[float, Field(gt=0, le=1)] | None = None
    """The agent adds at most this share of each action's range to the reference controller's output, and starts as
    exactly that controller. A rig and an export then take that output as an input. Unset: the agent stands alone."""
    critic_first_cycles: NonNegativeInt | None = None
    """After `--from`, the actor stands still for this many cycles while the critic learns. Under the twin it counts
    `twin.rounds`, not cycles. Unset: 5 if the checkpoint has no fitting critic, otherwise 0."""
    compile: bool | None = None
    """Compiles the update to C++, which needs `g++` and takes about 20 s the first time. Unset: for long simulated
    runs."""

    def lr_decay(self, cycle: int) -> float:
        """The factor on all learning rates in this cycle, which counts from 1."""
        return float(0.5 ** ((cycle - 1) / self.lr_half_life_cycles)) if self.lr_half_life_cycles else 1.0


class Ppo(AlgorithmBase):
    """On a drive cycle, most of what happens after an action is the driver's doing.

    With `episodes.repeats` of 2 or more, PPO subtracts from each episode's advantages those of its repeats at the same
    moment. That removes the driver's part and adds no bias.
    """

    name: Literal["ppo"] = "ppo"
    """Chooses the algorithm."""
    autotune: bool | None = None
    """xilrl [tries the model](training.md) for a few thousand steps, gives the controller the memory that it needs,
    chooses the keys that you leave unset and starts from the reference controller. Unset: unless the config is tuned
    by hand, which is when it sets all of `lr`, `gamma` and `steps_per_cycle`."""
    epochs: Annotated[int, Field(gt=0, le=1000)] = 10
    """Passes over each batch."""
    gae_lambda: Share = 0.95
    """Advantages rest on the critic at 0, and on the real rewards at 1."""
    clip: PositiveFloat = 0.2
    """How far from 1 the probability ratio may go before it earns nothing more."""
    kl_coeff: NonNegativeFloat = 0.0
    """The first weight of RLlib's adaptive penalty on moving the policy. 0 turns it off."""
    kl_target: PositiveFloat = 0.01
    """The KL divergence per update that this penalty aims at. Outside the twin, an update of more than five times
    this is done again with smaller steps."""
    adaptive_lr: bool = False
    """The actor's learning rate starts from `lr` and is then adapted, so that each update comes near `kl_target`. It is
    that target which then halves in `lr_half_life_cycles`."""
    value_coeff: NonNegativeFloat = 1.0
    """The weight of the critic's error in the loss."""
    entropy_coeff: NonNegativeFloat = 0.0
    """The weight of the bonus for exploring."""
    initial_std: PositiveFloat = 1.0
    """The first policy's noise, before the tanh. `--from` a PPO run keeps the noise that it has learned, unless you
    give this key with `--set` or the config's value differs from the parent's. Under the twin, every cycle's practice
    starts from this noise, which the plant does not get."""
    noise_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """In simulation, the correlation of one step's noise with the next one's."""
    paired: bool = False
    """In simulation, each training episode is driven twice with the same seed and opposite noise. Their difference is
    then the noise's doing alone. The noise is not learned, and halves in `lr_half_life_cycles`."""
    perturb: Ranges = Field(default_factory=dict)
    """Ranges as under `vary.actions`, for [actuator faults](training.md#margins) that only simulated training episodes
    have, on top of the plant's own."""
    offset_prices: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """By observation, what training takes from each step's reward for each unit of its size. Under a squared cost
    alone, an agent learns to stay a little off its set point, on the side where the next is likely to lie."""
    travel_target: PositiveFloat | None = None
    """With `paired`, the actuator travel that training aims to stay below, in per cent of the ranges in a step."""
    travel_room: PositiveFloat = 1.15
    """Each validation moves that target towards this multiple of the reference's travel."""
    travel_price: NonNegativeFloat = 0.0
    """The most return that training gives up for 1 % less travel while it is above that target."""

    @property
    def updates_per_cycle(self) -> int:
        return -(-self.epochs * self.steps_per_cycle // self.minibatch)


class OffPolicy(AlgorithmBase):
    """TD3 is DDPG with other defaults for the last three keys."""

    name: Literal["ddpg", "td3"] = "ddpg"
    steps_per_cycle: Steps = 1000
    activation: Activation = "relu"
    critic_hidden: Widths = Field(default=[64, 64])
    """The widths of the critic's layers."""
    critic_lr: NonNegativeFloat | None = None
    """The critic's learning rate. Unset: `algorithm.lr`."""
    tau: Annotated[float, Field(gt=0, le=1)] = 0.01
    """How far the target networks follow in each actor update."""
    noise_std: PositiveFloat = 0.2
    """The exploration noise, where an action's range is [-1, 1]."""
    warm_up_steps: Annotated[int, Field(ge=0, le=MAX_EPISODE_STEPS)] = 1000
    """Steps with full noise and no updates. There are none after `--from`."""
    replay_steps: Steps = 1_000_000
    """The replay buffer's size."""
    updates_per_step: Annotated[float, Field(gt=0, le=1000)] = 0.5
    """Critic updates for each collected step."""
    overlap: bool = True
    """Does one cycle's updates while the minions collect the next. The plant never waits, and the policy is one cycle
    older."""
    horizon: Annotated[int, Field(gt=0, le=100)] = 1
    """Steps of real reward before the critic's estimate takes over."""
    saturation_coeff: NonNegativeFloat = 0.01
    """Pulls the actor back from where its tanh has no gradient."""
    target_acts: bool = False
    """HDDPG: the target actor acts, and a clone is loaded into it alone."""
    critics: Literal[1, 2] = 1
    """With two, the lower estimate counts."""
    actor_every: Annotated[int, Field(gt=0, le=100)] = 1
    """Critic updates for each actor update."""
    target_noise_std: NonNegativeFloat = 0.0
    """The noise on the target actor's action."""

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
    """After each cycle, PPO practises in a [twin](transfer.md#the-twin) that is fitted to the plant's episodes."""

    enabled: bool | None = None
    """Only PPO can use the twin. Unset: with PPO in a `hil` stage."""
    disturbances: list[str] | None = None
    """The measured observations that the driver decides and the controller hardly moves. The twin replays them as
    recorded and predicts the others. Required for a plant that follows a drive cycle."""
    exploration: PositiveFloat | None = None
    """The noise with which the policy explores on the plant, before the tanh. A rig never takes more than its own
    limit. Unset: on a rig [what costs little in the model](transfer.md#how-much-it-explores), and otherwise 1.5."""
    history: Annotated[int, Field(ge=2, le=100)] = 4
    """How many of the latest samples the twin predicts from. They should span the plant's delays."""
    fit_updates: Annotated[int, Field(gt=0, le=10**6)] = 2000
    """Gradient steps for each of the twin's two fits: the signals, and the reward terms with the endings."""
    memory_steps: Annotated[int, Field(gt=0, le=2 * 10**6)] = 200_000
    """The twin is fitted to the newest episodes, up to about this many steps."""
    inherit: bool = True
    """With `--from` a run of the same stage and signals, that run's stored episodes help the fit."""
    caution: NonNegativeFloat = 1.0
    """Where the twin's networks disagree about a reward term, it counts as worse by this many of their standard
    deviations."""
    rounds: Annotated[int, Field(gt=0, le=10_000)] = 60
    """PPO updates in the twin after each cycle, each on a new batch."""
    steps_per_round: Steps | None = None
    """The size of that batch. Unset: twice `algorithm.steps_per_cycle`."""
    horizon: Steps = 80
    """The most steps of an episode in the twin. Each starts from a recorded moment."""


class Stop(Settings):
    """A run ends with the cycle that reaches any of these limits. Without one, it goes on until it is stopped."""

    cycles: PositiveInt | None = None
    """Training cycles."""
    steps: PositiveInt | None = None
    """Training steps on the plant."""
    plant_hours: PositiveFloat | None = None
    """The plant's time, with validations and a rig's resets. In a `hil` stage it is a budget that is not to be passed:
    no cycle begins unless it fits together with a last validation, and a budget too small for one cycle is refused."""
    plateau: PositiveInt | None = None
    """Validations in a row that bring [no gain](transfer.md#stopping-and-falling-back)."""
    plateau_gain: NonNegativeFloat = 0.005
    """A validation is a gain if it beats the best return by more than this share of its size."""

    def share_done(self, cycles: int, steps: int, plant_s: float) -> float:
        """How near the nearest limit is. The run is over at 1."""
        used = ((cycles, self.cycles), (steps, self.steps), (plant_s / 3600, self.plant_hours))
        return max((value / limit for value, limit in used if limit), default=0.0)


class Checkpoints(Settings):
    every: PositiveInt = 10
    """Cycles between the checkpoints that are kept for good."""


class FleetSettings(Settings):
    """[Minions on other machines](fleet.md#what-happens-in-a-fault) says what follows from each."""

    timeout_s: Annotated[float, Field(ge=3)] = 20.0
    """Silence after which a minion counts as gone."""
    max_failures: PositiveInt = 5
    """Failures in a row after which a minion gets no more work."""
    spool_after_s: NonNegativeFloat = 2.0
    """An episode that takes this long is kept on disk. In a `hil` stage or under the twin, all are."""


class Config(Settings):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Of the networks, the training episodes and the updates."""
    stage: Stage = "mil"
    """`"hil"` takes only minions with hardware, and stores every episode."""
    plant: PlantChoice = PlantChoice()
    signature: Signature | None = None
    """For a master that [cannot load the plant](fleet.md#set-up). Unset: the plant's, or that of `--from`."""
    reward: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """`reward.<term>` is the weight of that reward term. A term that is left out keeps the plant's weight."""
    require: Annotated[list[str], Field(max_length=100)] = Field(default_factory=list)
    """[Requirements](requirements.md) such as `"soot <= 0.8 * reference"`. Training finds the weights for them."""
    vary: Ranges = Field(default_factory=dict)
    """[Ranges](requirements.md#varying-the-plant) for the keys of a gap file, from which each simulated training
    episode draws its own values."""
    episodes: Episodes = Episodes()
    validation: Validation = Validation()
    algorithm: Algorithm = Ppo()
    twin: TwinSettings = TwinSettings()
    pretrain: Pretraining = Pretraining()
    stop: Stop = Stop()
    checkpoints: Checkpoints = Checkpoints()
    fleet: FleetSettings = FleetSettings()

    @field_validator("require", mode="before")
    @classmethod
    def _list_one(cls, texts: object) -> object:
        return [texts] if isinstance(texts, str) else texts

    @field_validator("require")
    @classmethod
    def _read(cls, texts: list[str]) -> list[str]:
        try:
            return [str(Requirement.read(text)) for text in texts]
        except XilrlError as error:
            raise ValueError(str(error)) from None

    @property
    def requirements(self) -> list[Requirement]:
        return [Requirement.read(text) for text in self.require]

    @property
    def named_figures(self) -> list[str]:
        """Those with a weight or a requirement."""
        return [*self.reward, *(one.figure for one in self.requirements)]

    @property
    def uses_twin(self) -> bool:
        by_default = self.stage == "hil" and self.algorithm.name == "ppo"
        return by_default if self.twin.enabled is None else self.twin.enabled

    @property
    def autotunes(self) -> bool:
        """For a new run without a parent. A minion for a config's own `[signature]` need not know derived signals."""
        if not isinstance(self.algorithm, Ppo) or self.stage != "mil":
            return False
        by_hand = {"lr", "gamma", "steps_per_cycle"} <= self.algorithm.model_fields_set
        return not (by_hand or self.signature) if self.algorithm.autotune is None else self.algorithm.autotune

    @property
    def falls_back(self) -> bool:
        return self.stage == "hil" if self.validation.fall_back is None else self.validation.fall_back
