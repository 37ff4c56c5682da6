"""A plant as a rig has it: behind real actuators and sensors."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from xilrl.plants.gap import Gap
from xilrl.plants.plant import Plant, Step, Values

PLANT_FAILED = 0x0001


class RigModel(Plant):
    gap: Gap
    code = PLANT_FAILED
    """The trouble code of the last step that failed."""
    rig_file: Mapping[str, Any] = {}
    """What the virtual rig's file says beyond what follows from the signature."""
    cruises = False

    @abstractmethod
    def idle(self) -> Values:
        """Another reading while the plant stands. It leaves the episode's noise as it is."""

    def step_by_itself(self) -> Step | None:
        """A step under the rig's own controller, unless that is `reference` with the same actuators as ours."""
        return None

    def cruise(self, block: Any, periods: int, *, ours: bool) -> tuple[int, Step]:
        """If it `cruises`: up to `periods` steps with a `CompiledBlock.native` in the loop, and without Python.

        Returns how many were taken and the last, which the block has not seen yet. It keeps the block's `present` up
        to date, and gives a block that corrects the reference that controller's output.
        """
        raise NotImplementedError
