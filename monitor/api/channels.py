"""What a channel plugin is given and must provide."""

__all__: list[str] = []
