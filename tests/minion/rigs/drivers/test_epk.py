"""The XCP driver connects only to the build that its A2L files describe."""

import socket
import struct
from contextlib import closing, contextmanager, suppress
from threading import Thread

import pytest

from xilrl import XilrlError
from xilrl.deploy.a2l import describe_block
from xilrl.minion.rigs.drivers.xcp import XcpRig
from xilrl.virtual.layout import BLOCK_ADDRESS
from xilrl.virtual.xcp_server import EPK_ADDRESS, XcpServer, epk

GET_ID, WRITES = 0xFA, {0xF0, 0xED}


class Ecu(XcpServer):
    """The virtual rig's server with another EPK, which it may also tell by GET_ID."""

    def __init__(self, machine, build=None, tells=None):
        super().__init__(machine)
        self._epk, self._tells, self.commands = build or self._epk, tells, []

    def _answer(self, packet):
        self.commands.append(packet[0])
        if packet[:2] != bytes([GET_ID, 5]) or not self._tells:
            return super()._answer(packet)
        self._address, inline = EPK_ADDRESS, self._tells == "in the answer"
        return b"\xff" + struct.pack("<BxxI", inline, len(self._epk)) + self._epk * inline


@contextmanager
def serving(ecu):
    def serve():
        with suppress(OSError), listener.accept()[0] as link:
            while data := link.recv(4096):
                link.sendall(ecu.hear(data))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := Thread(target=serve, daemon=True)).start()
        yield listener.getsockname()[1]
        thread.join(10)
        assert not thread.is_alive()


@pytest.fixture
def machine(bench):
    return bench().machine


@pytest.fixture
def connect(machine, tmp_path):
    def connect(ecu, *builds):
        """Writes through one A2L file for each of the `builds`, and returns the refusal, if any."""
        names = [f"{number}.a2l" for number in range(len(builds))]
        for name, (build, address) in zip(names, builds, strict=True):
            (tmp_path / name).write_text(describe_block(machine.policy, BLOCK_ADDRESS, epk=build, epk_address=address))
        with serving(ecu) as port:
            try:
                with closing(
                    XcpRig({"host": "127.0.0.1", "port": port, "a2l": names, "timeout_s": 9}, tmp_path)
                ) as rig:
                    rig.write({"xilrl.seed": 7})
            except XilrlError as refusal:
                assert not WRITES & set(ecu.commands)
                return str(refusal)
        assert machine.block.variables["seed"] == 7
        return None

    return connect


def test_the_virtual_rig_serves_its_epk(machine, connect):
    build = epk(machine), EPK_ADDRESS
    assert connect(Ecu(machine), build) is None
    refusal = connect(Ecu(machine, b"reflashed"), build)
    assert f"0.a2l describes the build '{build[0]}', but the rig runs 'reflashed'" in refusal


@pytest.mark.parametrize("tells", ["in the answer", "by upload"])
@pytest.mark.parametrize("address", [EPK_ADDRESS, None, 0xDEAD0000])
def test_get_id(machine, connect, tells, address):
    assert connect(Ecu(machine, b"V1.1\0", tells), ("V1.1", address)) is None
    for other in ("V1.10", "V1.2"):
        assert f"the rig runs '{other}'" in connect(Ecu(machine, other.encode(), tells), ("V1.1", address))


def test_every_file_is_checked(machine, connect):
    assert "1.a2l describes the build 'V1'" in connect(Ecu(machine, b"V2"), ("V2", EPK_ADDRESS), ("V1", EPK_ADDRESS))


@pytest.mark.parametrize("address", [None, 0xDEAD0000])
def test_an_epk_that_the_rig_does_not_confirm_is_refused(machine, connect, address):
    assert "neither at an ADDR_EPK nor by GET_ID" in connect(Ecu(machine, b"V1"), ("V1", address))


@pytest.mark.parametrize("blank", ["", " "])
def test_files_without_an_epk(machine, connect, blank):
    assert connect(Ecu(machine, b"V1"), (blank, EPK_ADDRESS)) is None
    assert connect(Ecu(machine, b"V1", "by upload"), (blank, None), ("V1", None)) is None
    assert 'the line EPK "V1"' in connect(Ecu(machine, b"V1", "by upload"), (blank, None))


def test_the_exported_a2l_claims_no_build(machine):
    assert "EPK" not in describe_block(machine.policy)
