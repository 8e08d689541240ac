"""What every section of the settings is made from."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo


class Section(BaseModel):
    """A table in the settings file. Unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, hide_input_in_errors=True)


def table() -> Any:
    """Return the default for a table that may be left out: it is checked as if it were there and empty."""
    return Field(default_factory=dict)


def _from_settings_folder(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


LocalPath = Annotated[Path, AfterValidator(_from_settings_folder)]
"""A path that starts at the settings file's folder when it is relative."""
