"""The manual names every setting, command, hook and built-in plugin, and its links and example settings work."""

import re
import typing
from pathlib import Path

import pytest
from pydantic import BaseModel

from monitor.cli import main
from monitor.loading import hooks
from monitor.loading.plugins import Plugins
from monitor.loading.settings import load_settings
from monitor.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def keys(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys(field.annotation)
    for argument in typing.get_args(annotation):
        yield from keys(argument)


def test_everything_that_users_can_name_is_documented():
    plugins = [plugin for kind in ("detector", "channel", "source") for plugin in Plugins().of(kind).values()]
    names = {*keys(Settings), *main.commands, *(name for name in vars(hooks) if name.startswith("register_"))}
    names |= {name for plugin in plugins for name in (plugin.name, *keys(plugin.settings))}
    assert {name for name in names if not re.search(rf"\b{name}\b", MANUAL)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_example_settings_load_with_or_without_their_commented_tables(tmp_path, monkeypatch):
    example = ROOT / "config.example.toml"
    assert load_settings(example)[0].schedule.refit_every == 25
    text = example.read_text()
    for variable in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(variable, "https://example.org/long-enough")
    (tmp_path / "all.toml").write_text(re.sub(r"^# (?=\[|\w+ = )", "", text, flags=re.MULTILINE))
    (tmp_path / "plugins").mkdir()
    assert set(load_settings(tmp_path / "all.toml")[0].channels) == {"screen", "leads", "director", "platform"}
