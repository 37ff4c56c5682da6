import pytest

from xilrl.jit import entry_point


def test_a_source_that_has_moved_is_an_error():
    with pytest.raises(FileNotFoundError, match=r"plants/moved/\*.py"):
        entry_point("policies/*.py", "plants/moved/*.py")(lambda: None)
