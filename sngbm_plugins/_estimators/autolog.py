"""Keep MLflow's autolog from recording our inner models as the user's."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext


@contextmanager
def without_autolog() -> Iterator[None]:
    """It patches the backends' and scikit-learn's fits, so each fold would open a run."""
    autolog = sys.modules.get("mlflow.utils.autologging_utils")
    with autolog.disable_autologging() if autolog else nullcontext():
        yield
