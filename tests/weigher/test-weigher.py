#!/usr/bin/env python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""The parts of the weigher that need neither Nova nor a bus. tests/lab/test-nova.sh has the rest."""
import sys
import threading
import time
import unittest
from pathlib import Path
from typing import Optional
from unittest import mock

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "weigher"))

from larsd_nova.advice import Advice, HostNames, NovaHost, RankedHost, Vm, scores
from larsd_nova.adviser import Adviser

VM = Vm(1, 1 << 30, "project")
PATIENCE_SECONDS = 60


class Names(unittest.TestCase):
    def test_a_host_is_found_by_either_name_with_or_without_its_domain(self) -> None:
        cases: list[tuple[list[str], str, str, Optional[str]]] = [
            (["kvm1", "kvm10"], "kvm1", "kvm1", "kvm1"),
            (["KVM1"], "kvm1.Example.org", "kvm1.example.org", "KVM1"),
            (["kvm1.example.org"], "kvm1", "kvm1", "kvm1.example.org"),
            (["kvm1"], "compute-7", "kvm1.example.org", "kvm1"),
            (["kvm1.a.org", "kvm1.b.org"], "kvm1", "kvm1.b.org", "kvm1.b.org"),
            (["kvm1", "kvm1.b.org"], "kvm1.b.org", "kvm1.b.org", "kvm1.b.org"),
            (["kvm1.a.org", "kvm1.b.org"], "kvm1", "kvm1", None),
            (["kvm1.a.org"], "kvm1", "kvm1.b.org", None),
            (["kvm10"], "kvm1", "kvm1", None),
        ]
        for names, service, node, wanted in cases:
            with self.subTest(names=names, service=service, node=node):
                self.assertEqual(HostNames(names).find(NovaHost(service, node)), wanted)


class Scores(unittest.TestCase):
    ADVICE = [RankedHost("best", True), RankedHost("good", True), RankedHost("closed", False),
              RankedHost("overloaded", True), RankedHost("drained", False)]

    def scores(self, names: str, advice: Advice = ADVICE) -> list[int]:
        return scores(advice, [NovaHost(name, name) for name in names.split()])

    def test_hosts_that_larsd_did_not_rank_tie_below_those_that_it_advises(self) -> None:
        self.assertEqual(self.scores("best good stranger silent closed overloaded drained"), [5, 4, 3, 3, 2, 1, 0])
        self.assertEqual(self.scores("best stranger", self.ADVICE[:1]), [1, 0])
        self.assertEqual(self.scores("drained stranger", self.ADVICE[-1:]), [0, 1])

    def test_hosts_that_nova_has_filtered_out_leave_no_gap(self) -> None:
        self.assertEqual(self.scores("drained best"), [0, 1])

    def test_a_cloud_that_larsd_does_not_know_is_left_alone(self) -> None:
        self.assertEqual(self.scores("one two"), [0, 0])


class MockAgent:
    """Answers with its own name, once `awake` is set."""

    def __init__(self, name: str, failures: int = 0, is_open: bool = False) -> None:
        self.name, self.failures, self.is_open = name, failures, is_open
        self.advice = [RankedHost(name, True)]
        self.questions = 0
        self.asked, self.awake = threading.Event(), threading.Event()
        self.awake.set()

    def ask(self, vm: Vm) -> Advice:
        self.questions += 1
        self.asked.set()
        self.awake.wait()
        self.is_open = self.questions > self.failures
        if not self.is_open:
            raise OSError("It is down.")
        return self.advice


class Asking(unittest.TestCase):
    def test_after_a_failure_the_next_agent_is_asked_and_kept(self) -> None:
        first, second = MockAgent("first", failures=1), MockAgent("second")
        adviser = Adviser([first, second], PATIENCE_SECONDS)
        with self.assertLogs("larsd_nova"), mock.patch("larsd_nova.adviser.RETRY_SECONDS", 0):
            self.assertEqual([adviser.advise(VM), adviser.advise(VM)], [second.advice] * 2)
        self.assertEqual(first.questions, 1)

    def test_an_agent_that_cannot_be_reached_is_left_alone_for_a_while(self) -> None:
        agent = MockAgent("down", failures=1)
        adviser = Adviser([agent], PATIENCE_SECONDS)
        with self.assertLogs("larsd_nova"), mock.patch("larsd_nova.adviser.RETRY_SECONDS", 3600):
            self.assertEqual([adviser.advise(VM), adviser.advise(VM)], [None, None])
        self.assertEqual(agent.questions, 1)

    def test_a_stale_connection_is_replaced_for_the_next_request(self) -> None:
        agent = MockAgent("restarted", failures=1, is_open=True)
        adviser = Adviser([agent], PATIENCE_SECONDS)
        with self.assertLogs("larsd_nova"):
            self.assertEqual([adviser.advise(VM), adviser.advise(VM)], [None, agent.advice])

    def test_only_the_first_request_waits_for_an_agent_that_hangs(self) -> None:
        agent = MockAgent("hung")
        agent.awake.clear()
        adviser, deadline = Adviser([agent], 0.1), time.monotonic() + PATIENCE_SECONDS
        while not agent.asked.is_set() and time.monotonic() < deadline:
            self.assertIsNone(adviser.advise(VM))
        time.sleep(0.1)  # the timeout, after which that question is overdue
        with mock.patch("threading.Event.wait") as wait:
            self.assertIsNone(adviser.advise(VM))
        wait.assert_not_called()

        agent.awake.set()
        while not adviser.advise(VM):
            self.assertLess(time.monotonic(), deadline)


if __name__ == "__main__":
    unittest.main()
