"""The built-in plugins. They reach the core through `monitor.api`, as any other plugin does."""
