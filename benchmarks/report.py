"""What reports cost: `python -m benchmarks.report`. The runs have the diesel's real drives and made-up curves.

The README's picture: `xilrl train egr --out RUN`, then `python -m benchmarks.report RUN`. It needs Chromium.
"""

import base64
import io
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from PIL import Image

import xilrl
from benchmarks.study import print_table
from tests.browser import chromium, requests, visit
from tests.made_up_runs import made_up_run
from tests.samples import ROOT, XILRL
from xilrl.protocol.job import Job
from xilrl.reports.tensorboard import EventLog
from xilrl.runs.drives import DriveStore
from xilrl.runs.folder import Run
from xilrl.runs.metrics import read_columns

PICTURE = ROOT / "docs" / "images" / "report.png"
TOP_PIXELS = 712  # For the README
# The verdict, the first two rows of learning curves, and the drive over the WLTC's fastest part, as far as the soot.
CROP = """
document.querySelectorAll("#summary .table, .notes, .modebar-container").forEach(part => part.remove());
const [learning, drive] = document.querySelectorAll("figure:not([hidden])");
learning.style.cssText = "height: 512px; overflow: hidden";
await Plotly.relayout(drive, {"xaxis.range": [1450, 1650]});
return drive.getBoundingClientRect().top + 890;
"""


def seconds(work, repeats: int = 3) -> float:
    durations = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        durations.append(time.perf_counter() - started)
    return median(durations)


def page_row(title: str, runs: list[Path], browser) -> list[str]:
    page = runs[0].with_suffix(".html")
    command_s = seconds(
        lambda: subprocess.run([*XILRL, "report", *runs, "--out", page], check=True, capture_output=True)
    )
    call_s = seconds(lambda: xilrl.report(runs, out=page))
    open_s = seconds(lambda: visit(browser, page), repeats=1)
    figures = (f"{command_s:.2f}", f"{call_s:.2f}", f"{page.stat().st_size / 1e6:.1f}", f"{open_s:.1f}")
    return [title, *figures, str(len(requests(browser)) - 1), str(len(browser.get_log("browser")))]


def upkeep_rows(run: Run) -> list[list[str]]:
    """What a master does for its report and its log, beside training."""

    def log() -> None:
        with closing(EventLog(run.tensorboard_folder)) as events:
            events.catch_up(read_columns(run.metrics_file, 150))

    drives = DriveStore(run.drive_folder)
    [(scenario, episode)] = [(driven.scenario, driven.episode) for driven in drives.read(None)]
    job = Job(id="job", policy=None, scenario=scenario, max_steps=1, traces=True)
    works = {
        "Rewriting the report": lambda: xilrl.report(run.folder),
        "The TensorBoard log of all cycles": log,
        "Keeping a new best agent's drive": lambda: drives.keep(None, [job], [episode]),
    }
    return [[title, f"{seconds(work) * 1000:.0f}"] for title, work in works.items()]


def measure(folder: Path) -> None:
    usual, long = (made_up_run(folder / f"cycles-{cycles}", "egr", cycles=cycles) for cycles in (150, 2000))
    trials = [
        made_up_run(folder / f"trial-{n}", "egr", {"algorithm.lr": n / 10_000}, cycles=150, share=0.8 + n / 200)
        for n in range(1, 51)
    ]
    cases = {"150 cycles": [usual], "2,000 cycles": [long], "50 runs of 150 cycles": trials}
    with chromium() as browser:
        rows = [page_row(title, runs, browser) for title, runs in cases.items()]
    print_table(["Report on", "Command, s", "Call, s", "MB", "Opening, s", "Requests", "Console messages"], rows)
    print_table(["In a run of 150 cycles", "ms"], upkeep_rows(Run(usual)))


def take_picture(run: Path) -> None:
    with chromium() as browser:
        visit(browser, xilrl.report(run))
        clip = {"x": 0, "y": 0, "width": 1280, "height": browser.execute_script(CROP), "scale": 1}
        shot = browser.execute_cdp_cmd("Page.captureScreenshot", {"captureBeyondViewport": True, "clip": clip})
    picture = Image.open(io.BytesIO(base64.b64decode(shot["data"]))).convert("RGB").quantize(256)
    picture.save(PICTURE, optimize=True)
    picture.crop((0, 0, picture.width, TOP_PIXELS)).save(PICTURE.with_name("report-top.png"), optimize=True)
    print(f"Wrote {PICTURE}: {PICTURE.stat().st_size / 1000:.0f} KB")


if __name__ == "__main__":
    if sys.argv[1:]:
        take_picture(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch))
