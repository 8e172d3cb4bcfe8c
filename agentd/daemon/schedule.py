"""When rounds start: at the multiples of the period in UTC, waited for on the monotonic clock."""


def wait_for_next(period_s: float, utc_s: float, elapsed_s: float) -> float:
    """Seconds until the next round, `elapsed_s` after the last began. Below 0 if it is just due.

    A round more than a quarter of a period late is skipped. Whatever UTC does, rounds stay at
    least half a period apart, and no wait is longer than a period and a half.
    """
    wait_s = -(utc_s % period_s)
    while wait_s < -period_s / 4 or elapsed_s + wait_s < period_s / 2:
        wait_s += period_s
    return wait_s
