"""The template's tank with a weaker heater, as in the manual."""

from xilrl.config.presets.own_plant import HeatedTank


class TankRig(HeatedTank):
    stage = "hil"

    def step(self, action):
        return super().step(0.8 * action)
