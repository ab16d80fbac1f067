"""Runs a flow at the times that its file gives: from this process, from cron, or from systemd."""

import logging
import re
import shlex
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import NoReturn

from tzlocal import get_localzone

from gpubio.errors import GpubioError, UsageError
from gpubio.flow import cron

log = logging.getLogger(__name__)
_LONGEST_SLEEP = 30  # seconds; sleeping does not count time in suspension, or follow the clock when it is set


def _command(path: Path) -> list[str]:
    # -P keeps files in the current folder from passing for packages.
    command = [sys.executable, "-P", "-m", "gpubio", "run", "--quiet", "--no-wait", str(path)]
    if any(re.search(r"[\x00-\x1f\\]", word) for word in command):
        raise UsageError(f"{str(path)!r}: a path with a backslash or a control character cannot be scheduled.")
    return command


def serve(path: Path, expression: str) -> NoReturn:
    """Each run is a process of its own, so neither a crash nor a leak reaches the next."""
    command = _command(path)
    try:
        zone = get_localzone()
    except (LookupError, ValueError) as error:
        raise GpubioError(f"the time zone cannot be told: {error} Set TZ to a name such as Europe/Paris.") from error
    due = datetime.now(zone)
    while True:
        due = cron.following(expression, max(due, datetime.now(zone), key=datetime.timestamp))
        log.info(f"the next run is at {due:%Y-%m-%d %H:%M:%S %Z}")
        while (left := due.timestamp() - time.time()) > 0:
            time.sleep(min(left, _LONGEST_SLEEP))
        # In a session of its own, Ctrl-C reaches it once, through us, and does not break into its tidying up.
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as run:
            try:
                status = run.wait()
            finally:
                run.terminate()
                run.wait()
        if status:
            log.warning(f"the run of {due:%Y-%m-%d %H:%M:%S} failed, with exit status {status}")
        else:
            log.info(f"the run of {due:%Y-%m-%d %H:%M:%S} is done")


def crontab_line(path: Path, expression: str) -> str:
    if len(expression.split()) > 5:
        raise UsageError(f'cron has no seconds, so it cannot serve "{expression}".')
    command = shlex.join(_command(path)).replace("%", r"\%")
    return f"{expression} {command}"


def systemd_units(path: Path, expression: str) -> dict[str, str]:
    """A user's service and timer, by file name."""
    name = "gpubio-" + re.sub(r"[^A-Za-z0-9_-]", "_", f"{path.parent.name}-{path.stem}")[:200]
    program, *arguments = (word.replace("%", "%%").replace('"', r"\"") for word in _command(path))
    words = [program, *(word.replace("$", "$$") for word in arguments)]
    command = " ".join(word if re.fullmatch(r"[\w./-]+", word) else f'"{word}"' for word in words)
    unit = f"[Unit]\nDescription=gpubio flow {str(path).replace('%', '%%')}\n"
    times = "".join(f"OnCalendar={calendar}\n" for calendar in cron.calendars(expression))
    timer = f"[Timer]\n{times}AccuracySec=1s\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n"
    service = f"[Service]\nType=oneshot\nExecStart={command}\n"
    return {f"{name}.service": f"{unit}\n{service}", f"{name}.timer": f"{unit}\n{timer}"}
