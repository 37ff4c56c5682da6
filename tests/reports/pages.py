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
        self.figures = [json.loads(text) for text in re.findall(r'"application/json">(.*?)</script>', body)]
        words = re.sub(r"<figure.*?</figure>|<wbr>", "", body)
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", words)).split())

    def panel(self, title, tab=0):
        """The traces under this title, in the `tab`-th figure that has it."""
        found = [
            [trace for trace in figure["data"] if f"{trace['xaxis']} domain" == note["xref"]]
            for figure in self.figures
            for note in figure["layout"]["annotations"]
            if note["text"].startswith(f"<b>{title}</b>")
        ]
        return found[tab]

    def lines(self, title, name, tab=0):
        traces = [trace for trace in self.panel(title, tab) if trace.get("name") == name and "fill" not in trace]
        return [(numbers(trace["x"]) if "x" in trace else None, numbers(trace["y"])) for trace in traces]


def numbers(packed):
    return np.frombuffer(base64.b64decode(packed["bdata"]), packed["dtype"])
