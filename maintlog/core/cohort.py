"""Joins the calls of several threads into one vmapped call, as for seeds on one accelerator.

Each thread trains its own run, with its own directory, clock and checkpoints, and knows nothing
of the others. Only the chunks of updates are shared: a thread that is about to run one waits until
all the others are too, or have ended.
"""

import collections
import contextlib
import contextvars
import dataclasses
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from typing import Any, TypeAlias

RunTogether: TypeAlias = Callable[[list[Any]], list[Any]]
"""Maps the arguments of several calls to their results."""

_current = contextvars.ContextVar["Cohort | None"]("cohort", default=None)


@dataclasses.dataclass
class _Call:
    program: Hashable
    run_together: RunTogether
    arguments: Any
    result: Future = dataclasses.field(default_factory=Future)


class Cohort:
    """A fixed number of threads, each of which enters `membership` once."""

    def __init__(self, members: int) -> None:
        self._members = members
        self._waiting: list[_Call] = []
        self._runners: dict[Hashable, RunTogether] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def membership(self) -> Iterator[None]:
        """Makes this the thread's `current` cohort. Afterwards nobody waits for the thread."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            with self._lock:
                self._members -= 1
                self._run_if_complete()

    def call(self, program: Hashable, run_together: RunTogether, arguments: Any) -> Any:
        """This thread's result, once every member has made a call or has left.

        Args:
            program: Calls are joined if this is equal. They must then compute the same function.
            run_together: Runs joined calls. The first that is given for a program serves it always.
            arguments: This call's.
        """
        call = _Call(program, run_together, arguments)
        with self._lock:
            self._waiting.append(call)
            self._run_if_complete()
        return call.result.result()

    def _run_if_complete(self) -> None:
        if len(self._waiting) < self._members:
            return
        groups = collections.defaultdict(list)
        for call in self._waiting:
            groups[call.program].append(call)
        self._waiting = []
        for program, calls in groups.items():
            run_together = self._runners.setdefault(program, calls[0].run_together)
            try:
                results = run_together([call.arguments for call in calls])
            except Exception as error:  # Each caller raises it in its own thread.
                for call in calls:
                    call.result.set_exception(error)
            else:
                for call, result in zip(calls, results, strict=True):
                    call.result.set_result(result)


def current() -> Cohort | None:
    """The cohort that this thread is a member of."""
    return _current.get()
