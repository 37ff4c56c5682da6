"""A run's minions as Ray tasks. Ray only places them: jobs and episodes take the usual encrypted link."""

import logging
from pathlib import Path
from threading import Event
from typing import Any

import ray

from xilrl.errors import XilrlError
from xilrl.minion.local import OwnMinions
from xilrl.protocol.ticket import Ticket
from xilrl.sweeps.cluster.connection import scratch_folder

log = logging.getLogger(__name__)


def _serve(ticket: str, plant: str | None) -> str:
    """On a node. Returns why the minion gave up."""
    from xilrl.minion.serve import serve

    with scratch_folder() as spool:
        try:
            serve(Ticket.model_validate_json(ticket), plant, Path(spool), Event())
        except XilrlError as error:
            return str(error)
    return "it was told to stop"


_minion = ray.remote(num_cpus=1, max_calls=1, max_retries=0, scheduling_strategy="SPREAD")(_serve)


class ClusterMinions(OwnMinions[Any]):
    """A minion whose node is lost starts again on another, as soon as one has a free CPU."""

    def _start(self, ticket: Ticket) -> Any:
        return _minion.remote(ticket.model_dump_json(), self._plant)

    def _last_words(self, ticket: Ticket, minion: Any) -> str | None:
        if not ray.wait([minion], timeout=0)[0]:
            return None
        try:
            words = str(ray.get(minion))
        except ray.exceptions.RayError as error:
            words = f"{error}\nIf no node was lost, check that each has this xilrl and all that the plant imports."
        log.warning("Minion %s has ended. See %s", ticket.name, self._log(ticket))
        with self._log(ticket).open("a", encoding="utf-8") as file:
            print(words, file=file)
        return f"on the cluster:\n{words}"

    def _end(self, minions: list[Any]) -> None:
        for minion in minions:
            ray.cancel(minion)  # Like Ctrl-C, so that the plant is closed.
        ray.wait(minions, num_returns=len(minions), timeout=self._grace_s)
