"""Cron expressions, as Debian's cron reads them, and their equals for systemd."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from cronsim import CronSim, CronSimError

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_WEEKDAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")
# What cronsim takes and cron does not: last days, nth weekdays, and a step after a single value.
_NOT_CRON = re.compile(r"#|(?<!JU)L|(?:^|[ ,])\w+/", re.IGNORECASE)


def checked(text: str) -> str:
    """The expression's five fields, or six if it starts with seconds. Raises ValueError."""
    expression = " ".join(_NICKNAMES.get(text.strip(), text).split())
    shape = 'It has a minute, hour, day, month and weekday, such as "30 2 * * 1-5"'
    try:
        next(CronSim(expression, datetime.now(UTC)))
    except (CronSimError, TypeError) as error:
        raise ValueError(f'"{text}" is not a cron expression: {str(error).lower()}. {shape}') from None
    except StopIteration:
        raise ValueError(f'the time "{text}" never comes') from None
    if _NOT_CRON.search(expression):
        raise ValueError(
            f'cron would refuse "{text}". Use numbers, names, lists, ranges, and steps such as */5 or 1-9/2'
        )
    return expression


def following(expression: str, moment: datetime) -> datetime:
    """The first time after `moment`, in its zone."""
    times = CronSim(expression, moment)
    # In the hour that autumn repeats, a time on the clock may have been served in its first pass.
    return next(time for time in times if time.timestamp() > moment.timestamp())


def calendars(expression: str) -> list[str]:
    """The values of OnCalendar that together mean the same."""
    fields = CronSim(expression, datetime.now(UTC))
    time = ":".join((_listed(fields.hours, 24), _listed(fields.minutes, 60), _listed(fields.seconds, 60)))
    months, days = _listed(fields.months, 12), _listed(fields.days, 31)
    numbers: Any = fields.weekdays
    names = [name for number, name in enumerate(_WEEKDAYS) if number in {day % 7 for day in numbers}]
    weekdays = "" if len(names) == 7 else f"{','.join(names)} "
    if fields.day_and:
        return [f"{weekdays}*-{months}-{days} {time}"]
    return [f"*-{months}-{days} {time}", f"{weekdays}*-{months}-* {time}"]  # given both, cron takes either


def _listed(values: Collection[int], possible: int) -> str:
    return "*" if len(values) == possible else ",".join(f"{value:02}" for value in sorted(values))
