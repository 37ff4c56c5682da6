"""A Ray cluster, as the launcher of a run is handed it."""

from collections.abc import Iterator
from contextlib import contextmanager

from xilrl.launch.launcher import Nodes
from xilrl.sweeps.cluster.connection import joined
from xilrl.sweeps.cluster.working_directory import WorkingDirectory, name_on_node


@contextmanager
def ray_nodes(address: str, plant: str | None) -> Iterator[Nodes]:
    with joined(address, WorkingDirectory.of(plant) if plant else None) as cluster:
        from xilrl.sweeps.cluster.minions import ClusterMinions

        on_node = plant and name_on_node(plant)
        yield Nodes(cluster.host, cluster.cpus, lambda tickets, folder: ClusterMinions(tickets, on_node, folder))
