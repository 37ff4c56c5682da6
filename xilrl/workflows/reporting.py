"""Reports on runs, on request and while a run trains."""

from collections.abc import Iterator
from contextlib import contextmanager

from xilrl.runs.folder import Run


@contextmanager
def reported(run: Run) -> Iterator[None]:
    """Keep the run's report and its TensorBoard log up to date."""
    yield
