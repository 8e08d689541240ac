"""What any work on the store is given."""

from dataclasses import dataclass

from monitor.loading.plugins import Plugins
from monitor.records.vitals import Vitals
from monitor.settings import Settings
from monitor.storage.store import Store


@dataclass(frozen=True)
class Context:
    settings: Settings
    plugins: Plugins
    store: Store
    vitals: Vitals | None = None
    """How the service's jobs are doing; None when no service is running."""
