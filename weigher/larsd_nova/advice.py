# SPDX-License-Identifier: LGPL-2.1-or-later
"""Turns larsd's advice into a score for each of Nova's hosts. There is no I/O here."""
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional


class Vm(NamedTuple):
    """A new VM, as larsd is asked about it."""
    vcpus: int
    memory_bytes: int
    group: str


class NovaHost(NamedTuple):
    """Nova's two names for a host: that of its compute service, and that of its hypervisor."""
    service: str
    node: str


class RankedHost(NamedTuple):
    """A record of the bus method RankHosts."""
    name: str
    advised: bool


Advice = Sequence[RankedHost]  # the best host first


def first_label(name: str) -> str:
    return name.partition(".")[0]


class HostNames:
    """Finds larsd's name for a host of Nova's.

    Failing an exact match, one side may leave the domain off. Names in two domains never match.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = {name.lower(): name for name in names}
        self._by_label: dict[str, list[str]] = {}
        for lower, name in self._exact.items():
            self._by_label.setdefault(first_label(lower), []).append(name)

    def find(self, host: NovaHost) -> Optional[str]:
        """Returns None if no name fits, or several do."""
        own = [name.lower() for name in host]
        for name in [*own, *map(first_label, own)]:
            if name in self._exact:
                return self._exact[name]
        if any("." in name for name in own):
            return None
        similar = {similar for name in own for similar in self._by_label.get(name, [])}
        return similar.pop() if len(similar) == 1 else None


def scores(advice: Advice, hosts: Sequence[NovaHost]) -> list[int]:
    """Returns a score for each host: 0 for the worst of them, and 1 more for each step up.

    Hosts that larsd didn't rank share one score, just below those that it advises. Any of them may be open too, and
    using it beats filling a host that is known to be closed, empty or drained.
    """
    order: list[Optional[str]] = [host.name for host in advice]
    order.insert(next((place for place, host in enumerate(advice) if not host.advised), len(advice)), None)
    place_of = {name: place for place, name in enumerate(order)}

    names = HostNames(host.name for host in advice)
    places = [place_of[names.find(host)] for host in hosts]
    score_of = {place: score for score, place in enumerate(sorted(set(places), reverse=True))}
    return [score_of[place] for place in places]
