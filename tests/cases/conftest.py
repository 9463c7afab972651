import pytest

from tensorjt.cases import Encoder


@pytest.fixture
def encoder():
    return Encoder(
        {"smoke": ("no", "yes"), "grade": ("1", "2", "3"), "drink": ("café", "tea, hot", "None")}
    )
