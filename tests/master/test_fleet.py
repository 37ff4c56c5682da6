"""A real master's fleet and real minions, over ZeroMQ on loopback."""

import logging
import socket
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import msgpack
import pytest

import xilrl
from tests.samples import SLIDER, free_address, job, random_policy, slider_task, wait_until
from xilrl import XilrlError
from xilrl.config.schema import FleetSettings
from xilrl.master.fleet import Fleet
from xilrl.master.keys import KeyFolder
from xilrl.protocol.messages import MAX_MESSAGE_BYTES, decode
from xilrl.protocol.ticket import Ticket
from xilrl.protocol.transport import Dialler, LinkState
from xilrl.runs.episodes import EpisodeStore


class Lab:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.address = folder, stack, free_address()
        self.stop, self.pool = threading.Event(), stack.enter_context(ThreadPoolExecutor(80))
        stack.callback(self.stop.set)
        self.started = 0

    def ticket(self, name="rig", **options):
        xilrl.invite(name, self.address, self.folder / f"{name}.ticket", **options)
        return self.folder / f"{name}.ticket"

    def master(self):
        fleet = Fleet(self.address, KeyFolder().guests, slider_task(), FleetSettings(), EpisodeStore(self.folder))
        self.stack.enter_context(closing(fleet))
        return self.stack.enter_context(fleet)

    def minion(self, ticket, plant=SLIDER):
        self.started += 1
        spool = self.folder / f"spool{self.started}"
        return self.pool.submit(xilrl.run_minion, ticket, plant=plant, spool=spool, stop=self.stop)

    def raw_link(self, name):
        link = self.stack.enter_context(closing(Dialler(Ticket.read(self.ticket(name)))))
        wait_until(lambda: LinkState.CONNECTED in list(link.receive(0.1)))
        return link


@pytest.fixture
def lab(tmp_path):
    with ExitStack() as stack:
        yield Lab(tmp_path, stack)


def episodes(fleet, count=1):
    jobs = [job(random_policy(), name=f"run-{n}", seed=n) for n in range(count)]
    fleet.submit(jobs)
    return fleet.gather(jobs, lambda: None)


def incidents(fleet):
    return "\n".join(incident.text for incident in fleet.status()[1])


def test_a_minion_waits_for_its_master(lab, caplog):
    caplog.set_level(logging.INFO)
    lab.minion(lab.ticket())
    wait_until(lambda: "No master at" in caplog.text)
    assert episodes(lab.master())[0].steps == 20


def test_sixty_four_minions_serve_one_master(lab):
    fleet = lab.master()
    for number in range(64):
        lab.minion(lab.ticket(f"pc{number}"))
    wait_until(lambda: [minion.state for minion in fleet.status()[0]] == ["idle"] * 64)
    assert all(episodes(fleet, 128))
    assert all(minion.episodes for minion in fleet.status()[0])


def test_a_revoked_ticket_ends_a_live_link_and_opens_no_new_one(lab):
    fleet, ticket = lab.master(), lab.ticket()
    minion = lab.minion(ticket)
    episodes(fleet)
    xilrl.revoke("rig")
    assert "its ticket was revoked" in str(minion.exception(60))
    assert "does not know this ticket" in str(lab.minion(ticket).exception(60))
    assert "unknown or revoked" in incidents(fleet)


def test_a_ticket_from_other_keys_is_told_apart(lab):
    lab.master()
    assert "broke off the handshake" in str(lab.minion(lab.ticket(keys=lab.folder / "other")).exception(60))


def test_a_listener_that_never_answers_is_reported_and_waited_out(lab, caplog):
    caplog.set_level(logging.INFO)
    with socket.create_server(("127.0.0.1", int(lab.address.split(":")[1]))):
        lab.minion(lab.ticket())
        wait_until(lambda: "does not answer" in caplog.text)
    assert episodes(lab.master())[0].steps == 20


def test_a_duplicate_name_is_refused(lab):
    fleet, ticket = lab.master(), lab.ticket()
    first = lab.minion(ticket)
    episodes(fleet)
    assert "'rig' is already connected" in str(lab.minion(ticket).exception(60))
    with pytest.raises(XilrlError, match="already running with the spool"):
        xilrl.run_minion(ticket, spool=lab.folder / "spool1")
    assert not first.done()


def test_a_minion_with_the_wrong_plant_or_none_is_told_so(lab):
    lab.master()
    assert "unit 'in', expected 'm'" in str(lab.minion(lab.ticket("a"), SLIDER + "InInches").exception(60))
    assert "start the minion with --plant" in str(lab.minion(lab.ticket("b"), None).exception(60))


def test_another_protocol_version_is_refused(lab):
    fleet, link = lab.master(), lab.raw_link("future")
    link.send(msgpack.packb({"version": 99, "type": "hello"}))
    assert "version 99" in decode(wait_until(lambda: list(link.receive(0.1)))[0]).reason
    assert "version 99" in incidents(fleet)


def test_malformed_and_oversized_messages_do_not_end_the_run(lab):
    fleet, link = lab.master(), lab.raw_link("noisy")
    for content in (b"", b"\xc1", msgpack.packb({"version": 1, "type": "result"})) * 3:
        link.send(content)
    wait_until(lambda: "bad result" in incidents(fleet))
    link.send(bytes(MAX_MESSAGE_BYTES + 2048))
    wait_until(lambda: LinkState.CONNECTED in list(link.receive(0.1)))  # It was thrown off, and came back.
    lab.minion(lab.ticket())
    assert episodes(fleet)[0].steps == 20


def test_a_pause_can_be_withdrawn(lab):
    fleet = lab.master()
    lab.minion(lab.ticket())
    assert fleet.hold(True)
    assert not fleet.hold(False)
    assert episodes(fleet)[0].steps == 20


def test_a_port_in_use_is_explained(lab):
    lab.master()
    with pytest.raises(XilrlError, match=r"cannot listen on .* in use"):
        lab.master()


def test_secrets_are_readable_by_their_owner_alone(lab):
    for path in (lab.ticket(), KeyFolder().folder, KeyFolder().folder / "keys.toml"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    assert Ticket.read(lab.folder / "rig.ticket").keys.secret not in path.read_text()


@pytest.mark.parametrize(
    ("name", "address", "out", "complaint"),
    [
        ("rig", "pc:1", "new", "already invited"),
        ("new", "pc:1", "rig.ticket", "already exists"),
        ("new", "pc", "new", "HOST:PORT"),
        ("new", "0.0.0.0:5555", "new", "cannot dial"),
        ("../new", "pc:1", "new", "name"),
    ],
)
def test_a_bad_invitation_changes_nothing(lab, name, address, out, complaint):
    before = lab.ticket().read_bytes()
    with pytest.raises(XilrlError, match=complaint):
        xilrl.invite(name, address, lab.folder / out)
    assert (list(KeyFolder().guests().invited), (lab.folder / "rig.ticket").read_bytes()) == (["rig"], before)
