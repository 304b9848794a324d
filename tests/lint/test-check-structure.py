#!/usr/bin/env python3
# SPDX-License-Identifier: LGPL-2.1-or-later
# mypy: allow-untyped-defs, allow-untyped-calls
"""check-structure accepts a sound tree, and names each kind of fault."""

import subprocess
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).resolve().with_name("check-structure")
OPENING = "/* SPDX-License-Identifier: LGPL-2.1-or-later */\n/* What it does. */\n"


def check(files, opening=OPENING):
    with tempfile.TemporaryDirectory() as top:
        for name, text in files.items():
            Path(top, name).parent.mkdir(parents=True, exist_ok=True)
            Path(top, name).write_text(opening + text)
        result = subprocess.run([CHECK, *files], cwd=top, capture_output=True, text=True, timeout=60)
    return result.returncode, result.stderr


class CheckStructure(unittest.TestCase):
    def assert_refused(self, files, words, opening=OPENING):
        status, errors = check(files, opening)
        self.assertEqual(status, 1)
        self.assertIn(words, errors)

    def test_includes_may_run_downwards(self):
        text = '#include <math.h>\n#include "policy/move/a.h"\n#include "policy/core/b.h"\n#include "base/c.h"\n'
        self.assertEqual(check({"policy/move/a.c": text}), (0, ""))

    def test_no_include_runs_upwards_or_sideways(self):
        self.assert_refused({"policy/move/a.c": '#include "policy/agent.h"\n'}, "a.c:3: policy/move/ may not")
        self.assert_refused({"policy/rules/a.c": '#include "policy/fleet/targets.h"\n'}, "may not include")
        self.assert_refused({"sim/trace/a.c": '#include "dbus/loop/timer.h"\n'}, "may not include")

    def test_another_spelling_of_an_include_is_no_way_round(self):
        self.assert_refused({"policy/move/a.c": '#include "../agent.h"\n'}, "by its path from the top")
        self.assert_refused({"base/a.c": "#  include <policy/agent.h>\n", "policy/agent.h": ""}, "may not include")

    def test_a_new_folder_needs_its_place(self):
        self.assert_refused({"policy/new/a.c": ""}, "policy/new/ is not in")

    def test_policy_does_no_io(self):
        self.assert_refused({"policy/a.c": "#include <unistd.h>\n"}, "does no I/O")

    def test_a_name_stands_for_one_type(self):
        text = "typedef struct Claim {\n        int a;\n} Claim;\n"
        self.assert_refused({"base/a.c": text, "cli/b.c": text}, "another type called Claim")

    def test_a_file_opens_with_a_comment(self):
        self.assert_refused({"base/a.c": "int a;\n"}, "open the file", OPENING.splitlines(True)[0])


if __name__ == "__main__":
    unittest.main()
