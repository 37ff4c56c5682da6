import pytest

from tests.deploy.runtimes import need_compiler
from xilrl.deploy.compiled_block import CompiledBlock


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """`exported(Runtime, policy, **details)` is ready for a first step. Each is built only once."""
    built = {}

    def get(kind, policy, **details):
        key = kind, policy.hash, repr(details)
        if key not in built:
            built[key] = kind(policy, tmp_path_factory.mktemp("export"), **details)
        built[key].reset()
        return built[key]

    return get


@pytest.fixture(scope="session")
def fresh_block(tmp_path_factory):
    """`fresh_block(policy, **options)` is a `CompiledBlock` as it is after its start. Each is built only once."""
    built = {}

    def get(policy, **options):
        need_compiler()
        if (key := (policy.hash, repr(options))) not in built:
            block = CompiledBlock(policy, tmp_path_factory.mktemp("block"), **options)
            built[key] = block, block.memory.copy()
        block, pristine = built[key]
        block.memory[:] = pristine
        return block

    return get
