import os
from pathlib import Path

import pytest
import torch

# Tests run side by side, and so do the processes that they start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data():
    """The project's own sample shapes."""
    return Path(__file__).parents[1] / "data"


@pytest.fixture(scope="session")
def shared():
    """Real data that may not be redistributed, in a folder beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the shared data is not here")
    return folder
