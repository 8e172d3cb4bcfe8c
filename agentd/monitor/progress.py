"""What `up` and `demo` show while they run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentd.monitor.curves import Trace
from agentd.network import Network
from agentd.testbed.rounds import Round


@contextmanager
def live_view(
    network: Network, trace: Trace, rounds: int | None
) -> Iterator[Callable[[Round], None]]:
    """Gives the function to call after each round has been added to `trace`."""
    stride = max(1, round(1 / network.period_s))

    def show(outcome: Round) -> None:
        if outcome.number <= 5 or outcome.number % stride == 0:
            error = "" if outcome.error is None else f"  mean error {outcome.error:<8.3g}"
            print(
                f"round {outcome.number:>4}{error}  ok {outcome.ok}/{len(outcome.reports)}",
                flush=True,
            )

    yield show
