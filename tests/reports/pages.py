"""Reading a report without a browser."""

import base64
import html
import json
import re

import numpy as np

import xilrl


class Page:
    def __init__(self, runs=None, out=None, *, written=None):
        self.path = written or xilrl.report(runs, out=out)
        body = self.path.read_text(encoding="utf-8").partition("<main>")[2].partition("</main>")[0]
        plots = re.findall(r'"panel"><h3>(.*?)(?: <span>(.*?)</span>)?</h3>\n.*?json">(.*?)</script>', body)
        self.figures = [_titled(*plot) for plot in plots]
        words = re.sub(r"<figure.*?</figure>|<wbr>", "", body, flags=re.DOTALL)
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", words)).split())

    def panel(self, title, tab=0):
        """The traces under this title, in the `tab`-th figure that has it."""
        return [figure["data"] for figure in self.figures if figure["layout"]["meta"][0] == title][tab]

    def lines(self, title, name, tab=0):
        traces = [trace for trace in self.panel(title, tab) if trace.get("name") == name and "fill" not in trace]
        return [(numbers(trace["x"]) if "x" in trace else None, numbers(trace["y"])) for trace in traces]


def _titled(title, remark, text):
    figure = json.loads(text)
    figure["layout"]["meta"] = [html.unescape(title), html.unescape(remark)]
    return figure


def numbers(packed):
    return np.frombuffer(base64.b64decode(packed["bdata"]), packed["dtype"])
