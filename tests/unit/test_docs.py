"""The manual names every setting, command, hook and built-in plugin, and its links and example settings work."""

import inspect
import re
import tomllib
import typing
from collections import defaultdict
from pathlib import Path

import pytest
from pydantic import BaseModel

from monitor.cli import main
from monitor.loading.plugins import HOOKS, Plugins
from monitor.loading.settings import load_settings
from monitor.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n## \n".join(page.read_text() for page in PAGES)
TOML_BLOCK = re.compile(r"^```toml\n(.*?)^```", re.MULTILINE | re.DOTALL)


def fields_of(annotation, path=()):
    """Yield each field's declaration, and its path, such as ("web", "users", "*", "role"). A star is any name."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            declared_in = next(each for each in reversed(annotation.__mro__) if name in inspect.get_annotations(each))
            yield (declared_in, name), (*path, field.alias or name)
            yield from fields_of(field.annotation, (*path, field.alias or name))
    for argument in typing.get_args(annotation):
        yield from fields_of(argument, (*path, "*") if typing.get_origin(annotation) is dict else path)


def every_setting():
    """Return the paths at which each setting can be given. A plugin's is like ("channels", "email", "host")."""
    fields = list(fields_of(Settings))
    for section in ("source", "channels", "detectors"):
        for plugin in Plugins().of(section.removesuffix("s")).values():
            if plugin.origin.name == "rater-monitor":
                fields += fields_of(plugin.settings, (section, plugin.name))
    paths = defaultdict(list)
    for declaration, path in fields:
        paths[declaration].append(path)
    return list(paths.values())


def paths_in(value, path=()):
    """Yield the path of every table and key in a TOML example."""
    yield path
    for item in value if isinstance(value, list) else ():
        yield from paths_in(item, path)
    if isinstance(value, dict):
        if "kind" in value and (path == ("source",) or (len(path) == 2 and path[0] == "channels")):
            yield (path := (path[0], value["kind"]))
        for name, item in value.items():
            yield from paths_in(item, (*path, name))


def documented(text):
    """Return the paths in TOML examples and in the first column of tables.

    A table gives whole paths, or keys of a section that is named under the same heading.
    """
    found = set()
    for part in re.split(r"^##+ ", text, flags=re.MULTILINE):
        examples = {path for block in TOML_BLOCK.findall(part) for path in paths_in(tomllib.loads(block))}
        sections = {(), *examples, *(tuple(name.split(".")) for name in re.findall(r"`\[+([\w.]+)]+`", part))}
        for kind in re.findall(r'`kind = "(\w+)"`', part):
            sections |= {("source", kind), ("channels", kind)}
        cells = re.findall(r"^\|([^|]*)\|", part, re.MULTILINE)
        keys = [key.split(".") for cell in cells for key in re.findall(r"`([\w.]+)(?: = [^`]*)?`", cell)]
        found |= examples | {(*section, *key) for section in sections for key in keys}
    return found


def undocumented(settings, text):
    """A setting that several sections share, as all detectors do `enabled`, need be described under only one."""
    found = documented(text)

    def is_found(path):
        starts = (each[: len(path)] for each in found if len(each) >= len(path))
        return any(all(a in (b, "NAME") or b == "*" for a, b in zip(each, path, strict=True)) for each in starts)

    return sorted(".".join(min(paths, key=len)) for paths in settings if not any(map(is_found, paths)))


def test_every_setting_is_in_a_table_or_an_example_under_its_own_section():
    missing = undocumented(every_setting(), MANUAL)
    assert not missing, " ".join(missing)


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("Give the `path` of the `[store]` and of the source.", ["source.duckdb.path", "store.path"]),
        ("| `store.path` | where |", ["source.duckdb.path"]),
        ("| `[store]` | meaning |\n| `path` | where |", ["source.duckdb.path"]),
        ("`[store]`\n## Another heading\n| `path` | where |", ["source.duckdb.path", "store.path"]),
        ('```toml\n[source]\nkind = "duckdb"\npath = "a"\n```', ["store.path"]),
        ('```toml\n[source]\nkind = "folder"\npath = "a"\n```', ["source.duckdb.path", "store.path"]),
    ],
)
def test_a_key_in_prose_or_in_another_section_does_not_count(text, missing):
    assert undocumented([[("store", "path")], [("source", "duckdb", "path")]], text) == missing


def test_every_command_hook_and_built_in_plugin_is_named_in_code_type():
    plugins = [name for kind in ("detector", "channel", "source") for name in Plugins().of(kind)]
    names = {*main.commands, *HOOKS, *plugins}
    assert {name for name in names if not re.search(rf'(`|rater-monitor |kind = "){name}(?![\w-])', MANUAL)} == set()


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
