# SPDX-License-Identifier: LGPL-2.1-or-later
"""The class that Nova's scheduler loads, and its options in nova.conf."""
import logging
import shlex
from collections.abc import Sequence
from typing import Any, Optional
from weakref import WeakKeyDictionary

from nova.scheduler.weights import BaseHostWeigher
from oslo_config import cfg

from larsd_nova.advice import Advice, NovaHost, Vm, scores
from larsd_nova.adviser import Adviser
from larsd_nova.bus import AgentConnection

LOG = logging.getLogger(__name__)

cfg.CONF.register_opts(group="larsd", opts=[
    cfg.ListOpt("hosts", default=[],
                help="The hosts whose larsd is asked, as destinations for ssh. Empty is this machine's larsd."),
    cfg.StrOpt("ssh_command", default="ssh", help="The ssh program, and any options for it."),
    cfg.FloatOpt("timeout", default=0.5, min=0.01, max=10, help="The seconds for which a request waits for advice."),
    cfg.FloatOpt("weight_multiplier", default=10.0, min=0, help="The weight of one place in larsd's order."),
])

# It never prompts, and it notices a dead host while the connection is idle.
SSH_OPTIONS = "-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=15"
MIB = 1 << 20

# Nova scales a weigher's results to between 0 and 1. Left to find the range itself, it would shrink the step from one
# host to the next as the fleet grows, until other weighers outvote it. So the range is fixed, and the multiplier undoes
# the scaling. An agent knows at most 65 hosts, so no score comes near this.
SCORE_MAX = 1024


def agent_connections(options: Any) -> list[AgentConnection]:
    ssh = [*shlex.split(options.ssh_command), *SSH_OPTIONS, "--"]
    remote = [AgentConnection(host, [*ssh, host, "systemd-stdio-bridge"]) for host in options.hosts]
    return remote or [AgentConnection("this machine")]


class LarsdWeigher(BaseHostWeigher):  # type: ignore[misc]  # Nova has no type annotations
    """Prefers the hosts that larsd advises, in its order. Without advice it adds 0 to every host's weight."""

    minval = 0
    maxval = SCORE_MAX

    def __init__(self) -> None:
        self._adviser = Adviser(agent_connections(cfg.CONF.larsd), cfg.CONF.larsd.timeout)
        # Nova weighs again for each server of a request and for its alternates, always with the same RequestSpec.
        self._advice: WeakKeyDictionary[Any, Optional[Advice]] = WeakKeyDictionary()

    def weight_multiplier(self, host_state: Any) -> float:
        return float(cfg.CONF.larsd.weight_multiplier) * SCORE_MAX

    def weigh_objects(self, weighed_obj_list: Sequence[Any], weight_properties: Any) -> list[int]:
        try:
            advice = self._advice_for(weight_properties)
            if advice:
                return scores(advice, [NovaHost(each.obj.host, each.obj.nodename) for each in weighed_obj_list])
        except Exception:  # a weigher that raises fails the request
            LOG.exception("Can't weigh hosts by larsd's advice, so Nova chooses alone.")
        return [0] * len(weighed_obj_list)

    def _weigh_object(self, host_state: Any, weight_properties: Any) -> float:
        """Nova requires this method, but only the weigh_objects() that is replaced above calls it."""
        raise NotImplementedError("A host has a score only in comparison with the others.")

    def _advice_for(self, spec: Any) -> Optional[Advice]:
        if spec not in self._advice:
            # An agent takes the project for the lifetime group of Nova's VMs.
            self._advice[spec] = self._adviser.advise(Vm(spec.vcpus, spec.memory_mb * MIB, spec.project_id or ""))
            if self._advice[spec] is None:
                LOG.warning("No advice from larsd for instance %s, so Nova chooses alone.", spec.instance_uuid)
        return self._advice[spec]
