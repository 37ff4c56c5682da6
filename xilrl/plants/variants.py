"""A plant as each scenario varies it."""

from collections.abc import Mapping
from typing import Any

from xilrl.plants.catalogue import PlantMaker
from xilrl.plants.gap import Tables, merged
from xilrl.plants.plant import Plant


def with_imperfections(plant: Plant, tables: Tables) -> Plant:
    """Those that are the same for every plant. What this returns holds nothing that has to be closed."""
    if all(table == {} for table in tables.values()):
        return plant
    from xilrl.plants.imperfect import Imperfect, suitable_gap

    return Imperfect(plant, suitable_gap(tables, plant.signature))


class Variants:
    """A variation has the tables of a gap file, and overrules the config's gap and parameters key by key."""

    def __init__(self, nominal: Plant, maker: PlantMaker, parameters: Mapping[str, Any], gap: Tables | None) -> None:
        """`nominal` has been made from the rest, and stays its caller's to close."""
        self._nominal, self._maker, self._parameters, self._gap = nominal, maker, parameters, gap
        self._built: tuple[Tables, Plant] | None = None

    def plant(self, variation: Tables) -> Plant:
        """It lasts until the next call."""
        if not variation:
            return self._nominal
        if self._gap is not None:
            return self._rebuilt(merged(self._gap, variation))
        plant = self._rebuilt({"plant": variation["plant"]}) if "plant" in variation else self._nominal
        return with_imperfections(plant, {table: keys for table, keys in variation.items() if table != "plant"})

    def close(self) -> None:
        built, self._built = self._built, None
        if built:
            built[1].close()

    def _rebuilt(self, tables: Tables) -> Plant:
        """Repeats of a scenario come one after the other, and an FMU takes long to start."""
        if self._built is None or self._built[0] != tables:
            self.close()
            if self._gap is None:
                self._built = tables, self._maker(merged(self._parameters, tables["plant"]))
            else:
                self._built = tables, self._maker(self._parameters, tables)
        return self._built[1]
