"""Links lead somewhere, and the config reference is the schema's."""

import re
from typing import get_args

import pytest

from docs import config_reference
from tests.manual.markdown import PAGES, anchors, links, name, prose
from tests.samples import ROOT
from xilrl.config.loading import presets
from xilrl.config.schema import ALGORITHMS, Config
from xilrl.protocol.record import Settings

REFERENCE = config_reference.PAGE.read_text(encoding="utf-8")
DOCUMENTED = set(re.findall(r"^\| `(\S+)` \|.*\|.*\| \S.* \|$", REFERENCE, re.M))


def keys(model, prefix=""):
    """Found from `Config` downwards, not from the generator's own list of tables."""
    for key, field in model.model_fields.items():
        options = ALGORITHMS.values() if key == "algorithm" else (field.annotation, *get_args(field.annotation))
        tables = [option for option in options if isinstance(option, type) and issubclass(option, Settings)]
        for table in tables:
            yield from keys(table, f"{prefix}{key}.<signal>." if key == "channels" else f"{prefix}{key}.")
        if not tables or key == "channels":
            yield prefix + key


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in (link for link in links(page) if not link.startswith("https://")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name(page)}: {link}")
    assert broken == []


def test_the_readme_leads_to_every_page_and_every_picture_is_shown():
    linked = {link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert {name(page) for page in ROOT.glob("docs/*.md")} <= linked
    shown = {(page.parent / link).resolve() for page in PAGES for link in links(page)}
    assert set(ROOT.glob("docs/images/*")) <= shown


def test_the_config_reference_is_up_to_date():
    assert config_reference.page() == REFERENCE, "run `make docs`"


def test_every_key_and_preset_is_described():
    assert set(keys(Config)) == DOCUMENTED, "give the key a docstring, and run `make docs`"
    assert [preset for preset in presets() if f"`{preset}`" not in REFERENCE] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_keys_that_a_page_names_exist(page):
    tables = "algorithm|checkpoints|episodes|fleet|pretrain|stop|twin|validation"
    named = set(re.findall(rf"`((?:{tables})\.(?!py\b|md\b)\w+)[`=]", prose(page)))
    assert named <= DOCUMENTED
