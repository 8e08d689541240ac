"""Keeps a cycle going through reloads and failures, and spares `run --once` from starting one for nothing."""

import gc
import hashlib
from datetime import datetime
from importlib.metadata import version
from typing import TYPE_CHECKING

from monitor.context import Context
from monitor.delivery.alarms import active_alarms
from monitor.storage import arrivals
from monitor.storage.alerts import probations
from monitor.storage.service import load_caught_up, save_caught_up

if TYPE_CHECKING:
    from monitor.cycle import Cycle


class Judging:
    def __init__(self, *, once: bool) -> None:
        self._once = once
        self._release = version("rater-monitor")
        self._cycle: Cycle | None = None
        self._context: Context | None = None

    def catch_up(self, context: Context, now: datetime) -> bool:
        """Make one pass, and return whether refits remain to be done."""
        store = context.store
        inputs = repr((self._release, arrivals.latest(store), probations(store), context.settings))
        digest = hashlib.sha256(inputs.encode()).hexdigest()
        is_new = digest != load_caught_up(store)
        may_be_mended = self._once and any(each.key.startswith(("fit", "detector:")) for each in active_alarms(store))
        if self._once and not is_new and not may_be_mended:
            return False
        try:
            with context.in_memory.lock:
                cycle = self._cycle_for(context)
                context.in_memory.reviewer = None  # until the pass has succeeded
                cycle.catch_up(now)
                context.in_memory.reviewer = cycle.reviewer
        except BaseException:
            self.close()  # it may be ahead of the store, so the next pass starts from what was saved
            raise
        if is_new and not cycle.busy:
            save_caught_up(store, digest)
        return cycle.busy

    def close(self) -> None:
        cycle, self._cycle = self._cycle, None
        if cycle:
            cycle.close()

    def _cycle_for(self, context: Context) -> "Cycle":
        from monitor.cycle import Cycle  # JAX loads here, while the other jobs get on

        if self._context is None:
            gc.freeze()  # or each full collection, in whichever thread, would walk all that JAX has imported
        elif self._cycle is None:
            gc.collect()  # the cycle that failed may hold gigabytes
        if self._cycle is None:
            self._context = context
            self._cycle = Cycle(context, background=not self._once)
        elif context is not self._context:
            self._context = context
            self._cycle.reconfigure(context)
        return self._cycle
