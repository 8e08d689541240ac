"""Errors that a user can put right. The command line prints their message and exits with status 2."""


class MonitorError(Exception):
    """A problem whose message names the cause and the remedy."""


class SettingsError(MonitorError):
    """The settings cannot be used."""


class IntakeError(MonitorError):
    """Ratings cannot be read."""


class ModelError(MonitorError):
    """A model cannot be fitted to these ratings."""


class ClusterError(MonitorError):
    """The cluster cannot take a job."""


class StoreError(MonitorError):
    """The store cannot be opened or written."""


class StoreBusyError(StoreError):
    """Another process has the store open."""
