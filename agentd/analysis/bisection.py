"""The search for the value at which a check turns."""

from collections.abc import Callable


def last_true(holds: Callable[[int], bool], known: int, most: int) -> int:
    """The largest value up to `most` that holds, given that `known` does.

    It gallops before it bisects, since the answer is mostly near and far values can be costly.
    `holds` is never asked about `known`. Any other answer has been tried.
    """
    step, galloping = 1, True
    while known < most:
        trial = min(known + step, most) if galloping else (known + most + 1) // 2
        if holds(trial):
            known, step = trial, 2 * step
        else:
            most, galloping = trial - 1, False
    return known


def first_true(holds: Callable[[int], bool], least: int, most: int) -> int | None:
    """The smallest value from `least` to `most` that holds, if `most` does. It has been tried."""
    if least > most or not holds(most):
        return None
    return last_true(lambda value: not holds(value), least - 1, most - 1) + 1
