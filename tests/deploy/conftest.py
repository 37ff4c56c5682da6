import pytest


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """`exported(Runtime, policy)` is ready for a first step. Each pair is built only once."""
    built = {}

    def get(kind, policy):
        key = kind, policy.hash
        if key not in built:
            built[key] = kind(policy, tmp_path_factory.mktemp("export"))
        built[key].reset()
        return built[key]

    return get
