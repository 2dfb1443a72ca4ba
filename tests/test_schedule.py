"""The groups of tests follow the files and the registry."""

from pathlib import Path

from bayeszoo.registry import catalogue
from tests.schedule import OF_MODEL, OF_MODULE, module_of

FILES = {module_of(path): path for path in Path(__file__).parent.rglob("test_*.py")}


def test_the_groups_name_every_model_and_only_real_modules():
    assert set(OF_MODEL) == {name for name, (family, _) in catalogue().items() if family != "user"}
    assert set(OF_MODULE) <= set(FILES)
