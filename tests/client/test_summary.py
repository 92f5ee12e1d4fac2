"""What the client says of a model."""

import pytest

from betahat import display, summary


@pytest.mark.parametrize(("ci", "verdict"), [([-1, 1], "not clearly different"), (None, "could not be tested")])
def test_a_challenge_without_a_winner_says_whether_it_was_tested(ci, verdict):
    challenge = {"champion": "mdl_1", "metric": "mse", "n": 9, "values": [2, 1], "better": None, "promoted": False}
    assert verdict in display.as_text(summary._challenge(challenge | {"ci": ci}, "mdl_2"))
