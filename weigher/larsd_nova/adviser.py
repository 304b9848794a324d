# SPDX-License-Identifier: LGPL-2.1-or-later
"""Gets advice from the first of several agents that gives it, and never keeps a request waiting for long.

Each question runs on a thread of its own, a green one under eventlet, which goes on after the request has stopped
waiting. So a login that is slower than the timeout still serves the next request.
"""
import logging
import threading
import time
from collections.abc import Sequence
from typing import Optional, Protocol

from larsd_nova.advice import Advice, Vm

LOG = logging.getLogger(__name__)

# An agent that couldn't be reached is left alone for this long, so that a busy scheduler doesn't flood it with logins.
RETRY_SECONDS = 5.0


class Agent(Protocol):
    """What is needed of bus.AgentConnection."""
    name: str
    is_open: bool

    def ask(self, vm: Vm) -> Advice:
        """May block, and may raise anything."""


class Question:
    """One request's question, and its answer once `done` is set."""

    def __init__(self, vm: Vm, timeout_seconds: float) -> None:
        self.vm = vm
        self.deadline = time.monotonic() + timeout_seconds
        self.done = threading.Event()
        self.advice: Optional[Advice] = None

    def is_overdue(self) -> bool:
        return time.monotonic() >= self.deadline


class Adviser:
    """It opens nothing until it is asked, since the scheduler makes its weighers before it forks its workers."""

    def __init__(self, agents: Sequence[Agent], timeout_seconds: float) -> None:
        self._agents = list(agents)  # one that fails goes to the end
        self._timeout_seconds = timeout_seconds
        self._retry_at: dict[str, float] = {}
        self._turn = threading.Lock()
        self._current: Optional[Question] = None  # the one that has the turn

    def advise(self, vm: Vm) -> Optional[Advice]:
        """Returns None if no agent has answered by the timeout, and at once while an earlier question is overdue."""
        current = self._current
        if current and current.is_overdue():
            return None

        question = Question(vm, self._timeout_seconds)
        threading.Thread(target=self._take_turn, args=(question,), daemon=True).start()
        question.done.wait(self._timeout_seconds)
        return question.advice

    def _take_turn(self, question: Question) -> None:
        with self._turn:
            self._current = question
            if not question.is_overdue():
                question.advice = self._ask_agents(question.vm)
            self._current = None
        question.done.set()

    def _ask_agents(self, vm: Vm) -> Optional[Advice]:
        for agent in list(self._agents):
            if time.monotonic() < self._retry_at.get(agent.name, 0):
                continue

            was_open = agent.is_open
            try:
                return agent.ask(vm)
            except Exception as error:  # nothing that an agent does or says may fail a request
                LOG.warning("larsd on %s gave no advice: %s", agent.name, error)

            # A connection may have gone stale while it was idle, which says nothing about a new one.
            if not was_open:
                self._retry_at[agent.name] = time.monotonic() + RETRY_SECONDS
            self._agents.remove(agent)
            self._agents.append(agent)
        return None
