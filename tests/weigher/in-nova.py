# SPDX-License-Identifier: LGPL-2.1-or-later
"""The weigher among Nova's own, under eventlet. test-nova.sh runs this on host-a, of an empty fleet of three."""
import nova.monkey_patch  # noqa: F401  # eventlet must patch the standard library first

import os
import socket
import tempfile
import time
import unittest
import uuid
from typing import Any
from unittest import mock

import eventlet
from nova import objects
from nova.scheduler import host_manager, weights
from nova.scheduler.weights import cpu, ram
from oslo_config import cfg

from larsd_nova.advice import RankedHost
from larsd_nova.weigher import LarsdWeigher

PATIENCE_SECONDS = float(os.environ.get("PATIENCE", 90))


def host_state(name: str, size: int) -> Any:
    """Nova prefers a greater size."""
    state = host_manager.HostState(name, name, None)
    state.free_ram_mb, state.vcpus_total, state.cpu_allocation_ratio = 1024 * size, size, 1
    return state


def weigh(names: list[str], *more: LarsdWeigher) -> list[tuple[str, float]]:
    """The hosts and their weights for a new request, the best first. Nova by itself prefers the last name."""
    spec = objects.RequestSpec(flavor=objects.Flavor(vcpus=1, memory_mb=512), project_id="project",
                               instance_uuid=str(uuid.uuid4()))
    hosts = [host_state(name, size) for size, name in enumerate(names, 1)]
    weighed = weights.HostWeightHandler().get_weighed_objects([ram.RAMWeigher(), cpu.CPUWeigher(), *more], hosts, spec)
    return [(each.obj.host, each.weight) for each in weighed]


class Weights(unittest.TestCase):
    def configure(self, **options: Any) -> None:
        for name, value in options.items():
            cfg.CONF.set_override(name, value, "larsd")
            self.addCleanup(cfg.CONF.clear_override, name, "larsd")

    def assert_changes_nothing(self, weigher: LarsdWeigher) -> None:
        names = ["host-a", "host-b", "stranger"]
        with self.assertLogs("larsd_nova", "WARNING"):
            self.assertEqual(weigh(names, weigher), weigh(names))

    def test_without_hosts_it_asks_the_agent_of_this_machine(self) -> None:
        weigher, deadline = LarsdWeigher(), time.monotonic() + PATIENCE_SECONDS
        while weigh(["host-a", "host-b", "host-c", "stranger"], weigher)[0][0] == "stranger":
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.1)

    def test_the_order_holds_against_novas_own_among_as_many_hosts_as_an_agent_knows(self) -> None:
        names = [f"kvm{i}" for i in range(65)]
        with mock.patch("larsd_nova.adviser.Adviser.advise", return_value=[RankedHost(n, True) for n in names]):
            self.assertEqual([name for name, _ in weigh(names, LarsdWeigher())], names)
            # Nova's weighers are as far apart as they can be on these two, and larsd's as close.
            zigzag = [names[0], *names[2:], names[1]]
            self.assertEqual([name for name, _ in weigh(zigzag, LarsdWeigher())], names)

    def test_a_missing_bus_changes_nothing(self) -> None:
        folder = self.enterContext(tempfile.TemporaryDirectory())
        with mock.patch.dict(os.environ, DBUS_SYSTEM_BUS_ADDRESS=f"unix:path={folder}/bus"):
            self.assert_changes_nothing(LarsdWeigher())

    def test_a_silent_bus_changes_nothing_and_blocks_no_other_request(self) -> None:
        folder = self.enterContext(tempfile.TemporaryDirectory())
        listener = self.enterContext(socket.socket(socket.AF_UNIX))
        listener.bind(f"{folder}/bus")
        listener.listen()
        listener.settimeout(PATIENCE_SECONDS)
        self.configure(timeout=2)
        with mock.patch.dict(os.environ, DBUS_SYSTEM_BUS_ADDRESS=f"unix:path={folder}/bus"):
            request = eventlet.spawn(self.assert_changes_nothing, LarsdWeigher())
            self.enterContext(listener.accept()[0])
            self.assertFalse(request.dead)
            request.wait()

    def test_an_ssh_that_is_missing_fails_or_talks_nonsense_changes_nothing(self) -> None:
        for command in "/nonexistent/ssh", "false", "echo":
            with self.subTest(command):
                self.configure(hosts=["host-a"], ssh_command=command)
                self.assert_changes_nothing(LarsdWeigher())

    def test_the_log_has_what_ssh_complained_of(self) -> None:
        self.configure(hosts=["host-a"], ssh_command="sh -c 'echo Permission denied >&2'", timeout=10)
        with self.assertLogs("larsd_nova.adviser") as log:
            weigh(["host-a", "host-b"], LarsdWeigher())
        self.assertIn("Permission denied", log.output[0])


if __name__ == "__main__":
    objects.register_all()
    unittest.main()
