"""Modes, samplers and diagnostics for any log density. Importing this package sets JAX up."""

import jax

from monitor.inference.compiled import keep_on_disk, make_room

jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]
jax.monitoring.register_event_duration_secs_listener(make_room)
keep_on_disk()
