"""The child process that runs an FMU: `python -m xilrl.plants.fmu.worker FOLDER WORKING_FOLDER`."""

import json
import os
import sys
from array import array
from typing import IO

from xilrl.plants.fmu import pipe


def serve(folder: str, requests: IO[bytes], replies: IO[bytes]) -> None:
    from fmpy.fmi1 import FMICallException

    from xilrl.plants.fmu.instance import Instance

    instance = None
    while True:
        kind, body = pipe.receive(requests)
        if kind == pipe.RESET:
            if instance:
                instance.close()
            _clear_log()
            try:
                instance = Instance(folder, json.loads(body))
            except Exception as error:  # FMPy raises plain Exception.
                pipe.send(replies, pipe.UNLOADABLE, str(error).encode(errors="replace"))
                return
        assert instance is not None
        try:
            if kind == pipe.RESET:
                instance.initialise()
            goes_on = kind == pipe.RESET or instance.step(array("d", body))
            outputs = array("d", instance.outputs())
        except FMICallException as error:
            pipe.send(replies, pipe.ERROR, str(error).encode())
            return  # After an error the library cannot be trusted with another episode.
        pipe.send(replies, pipe.VALUES if goes_on else pipe.STOPPED, outputs.tobytes())


def _clear_log() -> None:
    os.ftruncate(2, 0)
    os.lseek(2, 0, os.SEEK_SET)


def main() -> None:
    # FMUs print, and some read. Neither may touch the messages, so these move to other descriptors.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    folder, working_folder = sys.argv[1:]
    os.chdir(working_folder)
    try:
        serve(folder, requests, replies)
    except (EOFError, BrokenPipeError):
        return


if __name__ == "__main__":
    main()
