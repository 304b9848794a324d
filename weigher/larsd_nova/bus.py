# SPDX-License-Identifier: LGPL-2.1-or-later
"""A connection to one agent, on this machine's system bus or, through a command such as ssh, on another's.

Jeepney encodes the messages. The I/O is on a plain socket, which eventlet makes cooperative, and has a time limit.
"""
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from jeepney import DBusAddress, HeaderFields, MessageType, Parser, message_bus, new_method_call
from jeepney.auth import BEGIN, Authenticator
from jeepney.bus import get_bus

from larsd_nova.advice import Advice, RankedHost, Vm

AGENT = DBusAddress("/org/larsd/Agent1", "org.larsd.Agent1", "org.larsd.Agent1")

# A login or an answer that takes longer has failed. No request waits this long: see adviser.py.
TIMEOUT_SECONDS = 10.0
READ_BYTES = 65536
# How much of the end of a command's error output goes into the log.
COMPLAINT_BYTES = 500


class BusError(Exception):
    """The bus or the agent answered with an error, or the connection ended."""


@contextmanager
def system_bus() -> Iterator[socket.socket]:
    """A socket to this machine's system bus."""
    with socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(TIMEOUT_SECONDS)
        sock.connect(get_bus("SYSTEM"))
        yield sock


@contextmanager
def bridged_bus(command: Sequence[str]) -> Iterator[socket.socket]:
    """A socket to a command that speaks D-Bus on its standard input and output. What it complains of joins an error."""
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryFile() as complaints:
        process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=complaints)
        theirs.close()
        try:
            yield ours
        except (BusError, OSError) as error:
            complaints.seek(0)
            complaint = complaints.read()[-COMPLAINT_BYTES:].decode(errors="replace")
            raise BusError(" ".join([str(error), *complaint.split()])) from error
        finally:
            process.kill()
            process.wait()


class AgentConnection:
    """Connects when it is first asked, and again after a failure. Only one thread may use it at a time."""

    def __init__(self, name: str, command: Sequence[str] = ()) -> None:
        """Without a command it uses this machine's system bus. The name is for the log."""
        self.name = name
        self._command = command
        self._resources = ExitStack()
        self.is_open = False

    def ask(self, vm: Vm) -> Advice:
        """Returns the agent's advice. Any exception leaves the connection closed."""
        with self._resources:
            if not self.is_open:
                self._open()
            self.is_open = False
            advice = self._ask(vm)
            kept = self._resources.pop_all()
        self._resources, self.is_open = kept, True
        return advice

    def _open(self) -> None:
        self._socket = self._resources.enter_context(bridged_bus(self._command) if self._command else system_bus())
        self._parser = Parser()
        self._serial = 0
        self._deadline = time.monotonic() + TIMEOUT_SECONDS

        authenticator = Authenticator()
        for line in authenticator:
            self._send(line)
            authenticator.feed(self._receive())
        self._send(BEGIN)
        self._call(message_bus.Hello())

    def _ask(self, vm: Vm) -> Advice:
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        description = {"VCPUs": ("t", vm.vcpus), "MemoryBytes": ("t", vm.memory_bytes), "Group": ("s", vm.group)}
        hosts = self._call(new_method_call(AGENT, "RankHosts", "a{sv}", (description,)))[0]
        # Jeepney gives a variant as its signature and its value.
        return [RankedHost(host["Name"][1], host["Advised"][1]) for host in hosts]

    def _call(self, call: Any) -> Any:
        """Returns the call's results, and drops any other message."""
        self._serial += 1
        self._send(call.serialise(self._serial))
        while True:
            for message in self._parser.feed(self._receive()):
                fields = message.header.fields
                if fields.get(HeaderFields.reply_serial) != self._serial:
                    continue
                if message.header.message_type is MessageType.error:
                    raise BusError(": ".join(map(str, [fields[HeaderFields.error_name], *message.body])))
                return message.body

    def _limit_time(self) -> None:
        left_seconds = self._deadline - time.monotonic()
        if left_seconds <= 0:
            raise socket.timeout("timed out")
        self._socket.settimeout(left_seconds)

    def _send(self, data: bytes) -> None:
        self._limit_time()
        self._socket.sendall(data)

    def _receive(self) -> bytes:
        self._limit_time()
        data = self._socket.recv(READ_BYTES)
        if not data:
            raise BusError("The connection was closed.")
        return data
