"""Help is instant because it imports nothing heavy."""

import subprocess
import sys

SHOW_ALL_HELP = """
import sys
before = set(sys.modules)
from gpubio.cli import root, run
for command in [[], *([name] for name in root.list_commands(None) if name != "clustalw")]:
    assert run([*command, "--help"]) == 0
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""


def test_help_imports_no_library_but_click():
    imported = subprocess.check_output([sys.executable, "-c", SHOW_ALL_HELP], text=True).splitlines()[-1]
    assert set(imported.split()) == {"click", "gpubio", "lazy_loader"}
