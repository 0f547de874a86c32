import pytest
import scipy.linalg  # noqa: F401 (only a BLAS that is loaded can be limited)
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The problems are small, and NumPy's and SciPy's threads would only fight for the cores."""
    with threadpool_limits(1):
        yield
