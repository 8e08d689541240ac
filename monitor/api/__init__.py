"""What plugins import. Models also import `monitor.api.models`, which loads JAX."""

from monitor.api.channels import *  # noqa: F403
from monitor.api.detectors import *  # noqa: F403
from monitor.api.sources import *  # noqa: F403
from monitor.loading.hooks import Register as Register
from monitor.loading.hooks import hookimpl as hookimpl
from monitor.settings.base import LocalPath as LocalPath
from monitor.settings.base import Section as Section
