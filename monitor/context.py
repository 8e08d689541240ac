"""What any work on the store is given."""

import threading
from dataclasses import dataclass, field
from typing import Any

from monitor.loading.plugins import Plugins
from monitor.records.vitals import Vitals
from monitor.settings import Settings
from monitor.storage.store import Store


@dataclass
class InMemory:
    """What the service's cycle holds, for other work to read in place of the store."""

    reviewer: Any = None
    """The cycle's `Reviewer`, once it has one."""
    lock: threading.Lock = field(default_factory=threading.Lock)
    """It is held throughout each pass, so a reader must not keep it for long."""


@dataclass(frozen=True)
class Context:
    settings: Settings
    plugins: Plugins
    store: Store
    vitals: Vitals | None = None
    """How the service's jobs are doing; None when no service is running."""
    in_memory: InMemory = field(default_factory=InMemory)
