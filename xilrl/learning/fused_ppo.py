"""RLlib's PPO learner with a faster inner loop. The module, the loss and the KL rule are RLlib's own."""

import math
from typing import Any

import torch
from gymnasium.spaces import Tuple
from ray.rllib.algorithms.ppo.ppo import LEARNER_RESULTS_KL_KEY, LEARNER_RESULTS_VF_EXPLAINED_VAR_KEY
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import ENTROPY_KEY, VF_LOSS_KEY
from torch import Tensor

from xilrl.learning.fused import Adam, Flattened, Fused, diverged
from xilrl.learning.rllib import OwnOptimiser

STATISTICS = {
    "entropy": ENTROPY_KEY,
    "kl": LEARNER_RESULTS_KL_KEY,
    "value_loss": VF_LOSS_KEY,
    "explained_variance": LEARNER_RESULTS_VF_EXPLAINED_VAR_KEY,
}


class _Notepad(dict[str, Tensor]):
    """Stands in for RLlib's metrics logger, which cannot be traced, while the loss runs."""

    def log_dict(self, values: dict[str, Tensor], **_: Any) -> None:
        self.update(values)


class FusedPpoLearner(OwnOptimiser, PPOTorchLearner):  # type: ignore[misc]
    metrics: Any

    def build(self) -> None:
        super().build()
        self.flattened = Flattened(self.module[DEFAULT_MODULE_ID])
        self.adam = Adam.start(self.flattened.vector())
        self._fused_step = Fused(self._step, compiled=self.config.learner_config_dict["compile"])

    @property
    def kl_coeff(self) -> Tensor:
        coefficient: Tensor = self.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID]
        return coefficient

    def fit(self, batch: dict[str, Tensor], minibatches: Tensor, lr: Tensor) -> dict[str, float]:
        """A gradient step for each row of indices in `minibatches`, with a learning rate for each parameter.

        Returns statistics over the whole batch.
        """
        self._columns = list(batch)
        constants = lr, self.kl_coeff.detach().clone()
        state: tuple[Tensor, ...] = self.adam
        for rows in minibatches:
            state = self._fused_step(*state, *constants, *(column.index_select(0, rows) for column in batch.values()))
        before, self.adam = self.adam, Adam(*(tensor.clone() for tensor in state))
        self.adam.require_progress(before, 1)  # A ratio may overflow later on, which the next batch mends.
        self.flattened.load(self.adam.parameters)
        with torch.no_grad():
            _, notes = self._loss(batch, self.kl_coeff)
        statistics = {name: float(notes[key]) for name, key in STATISTICS.items()}
        if not math.isfinite(statistics["value_loss"]):
            raise diverged()
        self._update_module_kl_coeff(module_id=DEFAULT_MODULE_ID, config=self.config, kl_loss=statistics["kl"])
        return statistics

    @torch.no_grad()
    def kl_from(self, parameters: Tensor, observations: Tensor) -> float:
        """How far the policy has moved from the one with these `parameters`."""
        module = self.module[DEFAULT_MODULE_ID]

        def distribution() -> Any:
            outputs = module.forward_exploration({Columns.OBS: observations})
            return module.get_train_action_dist_cls().from_logits(outputs[Columns.ACTION_DIST_INPUTS])

        return float(self.flattened.using(parameters, distribution).kl(distribution()).mean())

    def by_subspace(self, actions: Tensor) -> Any:
        """As RLlib's distribution takes them. Given one table, it would draw samples to find the widths."""
        space = self.module[DEFAULT_MODULE_ID].action_space
        return actions.split([math.prod(part.shape) for part in space], dim=1) if isinstance(space, Tuple) else actions

    def _step(self, *tensors: Tensor) -> Adam:
        adam, (lr, kl_coeff, *columns) = Adam(*tensors[:4]), tensors[4:]
        batch = dict(zip(self._columns, columns, strict=True))
        return adam.minimise(lambda vector: self.flattened.using(vector, lambda: self._loss(batch, kl_coeff)[0]), lr)[0]

    def _loss(self, batch: dict[str, Tensor], kl_coeff: Tensor) -> tuple[Tensor, _Notepad]:
        """RLlib's loss, with the KL coefficient as an argument, so that the graph does not freeze it."""
        saved = self.metrics, self.kl_coeff
        self.metrics = notes = _Notepad()
        self.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID] = kl_coeff
        try:
            outputs = self.module[DEFAULT_MODULE_ID].forward_train(batch)
            batch = batch | {Columns.ACTIONS: self.by_subspace(batch[Columns.ACTIONS])}
            loss = self.compute_loss_for_module(
                module_id=DEFAULT_MODULE_ID, config=self.config, batch=batch, fwd_out=outputs
            )
        finally:
            self.metrics, self.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID] = saved
        return loss, notes
