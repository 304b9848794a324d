#!/usr/bin/env python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""Holds larsd-proxy's table of procedures to go-libvirt, which is generated from libvirt's own protocol file."""

import re
import sys
from pathlib import Path

GO = Path("/usr/share/gocode/src/github.com/digitalocean/go-libvirt")
TABLE = Path(__file__).parents[2] / "proxy/rpc/procedure-table.h"
SKIPPED = 77

if not GO.exists():
    print("skipped: Debian's golang-github-digitalocean-go-libvirt-dev is not installed")
    sys.exit(SKIPPED)

source = (GO / "remote_protocol.gen.go").read_text()
first_field = dict(re.findall(r"type (\w+) struct \{\s+\w+ (\S+)", source))
constants = (GO / "internal/constants/remote_protocol.gen.go").read_text()
procedures = re.findall(r"// Proc(\w+) is libvirt's REMOTE_PROC_(\w+)\s+Proc\w+ = (\d+)", constants)
rows = {number: (name, set(re.findall(r"\w+", rest)))
        for number, name, rest in re.findall(r"^REMOTE\((\d+), (\w+), (.*)\)$", TABLE.read_text(), re.MULTILINE)}
assert len(procedures) > 400

for go_name, name, number in procedures:
    if number not in rows:
        assert "_EVENT_" in name and "REGISTER" not in name, f"{name} has no row"
        continue
    assert rows[number][0] == name, f"{number} is {name}"
    words, argument = rows[number][1], first_field.get(go_name + "Args")
    if "ROUTE_REFUSE" in words:
        continue
    on_vm = words & {f"ROUTE_VM_{kind}" for kind in ("READ", "CHANGE", "JOB", "START", "RENAME")}
    assert bool(on_vm) == (argument in ("Domain", "DomainSnapshot", "DomainCheckpoint")), name
    assert ("TAKES_SNAPSHOT" in words) == (argument in ("DomainSnapshot", "DomainCheckpoint")), name
    assert ("GIVES_DOMAIN" in words) == (first_field.get(go_name + "Ret") == "Domain"), name
    assert bool(words & {"ROUTE_VOLUME_READ", "ROUTE_VOLUME_CHANGE"}) == (argument == "StorageVol"), name
