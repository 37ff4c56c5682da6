"""The slider, with names that a page or a spreadsheet could take for code."""

from tests.slider import Slider
from xilrl import Action, Observation, RewardTerm, Signature

SCRIPT = "<script>"
BREAKOUT = '</script><img src="x" onerror="document.title=`broken`">'
LINK = '<a href="about:blank">%{x}</a>'
FORMULA = "=1+1;@SUM(A1)"


class OddSlider(Slider):
    signature = Signature(
        sample_time_s=0.1,
        observations=(Observation(name=SCRIPT, unit="<b>°</b>", low=-2, high=2),),
        actions=(Action(name=FORMULA, unit="m/s", low=-2, high=2),),
        rewards=(RewardTerm(name=BREAKOUT, unit="m"), RewardTerm(name="failure", unit="", source="failure")),
    )

    def metrics(self):
        return {LINK: 2.0}
