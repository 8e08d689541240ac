"""What a user asks of `fit`, checked."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict, TypeVar

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from monitor.errors import ModelError
from monitor.loading.plugins import Plugin, Plugins
from monitor.settings.base import Section
from monitor.settings.intake import GroupSettings

Checked = TypeVar("Checked", bound=BaseModel)
FlagRule = Literal["robust", "interval"]


class Options(TypedDict, total=False):
    """The keyword options of `fit` and `compare`, as docs/models.md describes them."""

    seed: int
    draws: int
    attributes: Sequence[str]
    reference: str | Mapping[str, str]
    flag_rule: FlagRule
    ignore_groups: bool
    merge_rare: float
    checks: bool
    responses: bool
    curves: bool

    anchor: str
    fixed: Mapping[str, Mapping[str, float]]
    steps: Literal["per-domain", "shared"]
    prior_variance: float
    precision_prior: tuple[float, float]

    classes: int
    with_expert: bool
    within: int
    blocks: Sequence[Sequence[float]]
    cut_score: float
    bayes_constant: float
    prior_sd: float

    plugin_options: Mapping[str, Any]


class Request(Section):
    """The options that apply to every model."""

    seed: NonNegativeInt = 0
    draws: Annotated[int, Field(ge=100, le=100_000)] | None = None
    attributes: tuple[str, ...] = ()
    reference: str | dict[str, str] | None = None
    flag_rule: FlagRule = "robust"
    ignore_groups: bool = False
    merge_rare: Annotated[float, Field(ge=0, lt=0.5)] = 0
    checks: bool = False
    responses: bool = False
    curves: bool = False

    def reference_of(self, attribute: str) -> str | None:
        return GroupSettings(reference=self.reference).reference_of(attribute)


def split_options(options: Options) -> tuple[Request, dict[str, Any]]:
    """Return the options for every model, and those that are the models' own."""
    given: dict[str, Any] = {**options, **options.get("plugin_options", {}), "plugin_options": None}
    given = {name: value for name, value in given.items() if value is not None}
    common = {name: given.pop(name) for name in Request.model_fields if name in given}
    return checked(Request, common), given


def find_model(plugins: Plugins, name: str) -> Plugin:
    models = plugins.of("model")
    if name not in models:
        broken = "".join(f" {failure.origin.name} failed to load: {failure.error}" for failure in plugins.failures)
        raise ModelError(f"There is no model called {name!r}. Choose from: {', '.join(models)}.{broken}")
    return models[name]


def refuse_unknown_options(options: Iterable[str], models: Sequence[Plugin]) -> None:
    """Refuse options that none of the models takes."""
    known = {name: None for model in models for name in model.settings.model_fields}
    if strays := [name for name in options if name not in known]:
        raise ModelError(
            f"{' and '.join(dict.fromkeys(model.name for model in models))}: there is no option {', '.join(strays)}. "
            f"The options are: {', '.join(known) or 'none'}."
        )


def checked(kind: type[Checked], options: Mapping[str, Any]) -> Checked:
    """Return those of the options that `kind` takes."""
    try:
        return kind.model_validate({name: value for name, value in options.items() if name in kind.model_fields})
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'options'}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        ]
        raise ModelError("; ".join(problems)) from None
