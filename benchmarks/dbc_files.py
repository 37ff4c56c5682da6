"""python -m benchmarks.dbc_files FOLDER: how much of its DBC files is usable, and whether cantools reads the same."""

import logging
import random
import sys
from collections import Counter
from pathlib import Path

import cantools
from cantools.database import Message, Signal

from xilrl.measurements.text import read_text
from xilrl.minion.rigs.drivers.dbc import Dbc


def agree(ours: tuple, theirs: tuple) -> bool:
    (message, signal), (their_message, their_signal) = ours, theirs
    # Alone in its message, since cantools misplaces the signals beside an overlap.
    place = their_signal.start, their_signal.length, their_signal.byte_order, their_signal.is_signed
    alone = Message(1, "m", message.length, [Signal("s", *place, conversion=their_signal.conversion)])
    data = random.randbytes(message.length)
    pairs = [
        ((message.identifier, message.is_extended), (their_message.frame_id, their_message.is_extended_frame)),
        ((message.length, round(1000 * message.cycle_s)), (their_message.length, their_message.cycle_time or 0)),
        ((signal.factor, signal.offset), (their_signal.scale, their_signal.offset)),
        (signal.limits, (float(their_signal.minimum or 0), float(their_signal.maximum or 0))),
        (signal.unit, (their_signal.unit or "").strip()),
        ({number for page in signal.pages for number in page}, set(their_signal.multiplexer_ids or ())),
        (repr(signal.decode(data)), repr(alone.decode(data, decode_choices=False, scaling=False)["s"])),
    ]
    return all(one == other for one, other in pairs)


def count(path: Path) -> Counter[str]:
    listed = (dbc := Dbc(path)).variables()
    usable = [name for name, entry in listed.items() if "problem" not in entry]
    counts = Counter({"files": 1, "files with a usable signal": int(bool(usable))})
    counts["files with 90 % of their signals usable"] += len(usable) >= 0.9 * len(listed)
    counts["files with all of their signals usable"] += len(usable) == len(listed)
    counts.update({"signals": len(listed), "usable signals": len(usable)})
    try:
        database = cantools.database.load_string(read_text(path, "DBC"), "dbc", strict=False)
    except cantools.Error:
        return counts
    theirs = {f"{m.name}.{signal.name}": (m, signal) for m in database.messages for signal in m.signals}
    same = sum(agree(dbc.signal(name), theirs[name]) for name in usable)
    return counts + Counter({"files that cantools loads": 1, "usable signals in those": len(usable), "the same": same})


if __name__ == "__main__":
    logging.disable()
    random.seed(0)
    for label, number in sum(map(count, Path(sys.argv[1]).glob("*.dbc")), Counter()).items():
        print(f"{label}: {number:,}")
