"""With numbers for names, a pandas column and a pandas row look alike."""

import pandas as pd
import pytest

from betahat import Client

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


@pytest.fixture
def client(sqlite_service):
    with Client(sqlite_service.url) as own:
        yield own


def test_a_series_that_could_be_either_is_refused(client):
    frame = pd.DataFrame({0: [1.5, 2, 7, 4, 5], 1: [3, 4, 14, 8, 10]})
    model = client.train(frame, 1, task="regression", penalty="none", cv="none")
    with pytest.raises(TypeError, match=r"frame\[\[0\]\]"):
        model.predict(frame[0])
    assert model.predict(frame[[0]]).prediction.tolist() == pytest.approx([3, 4, 14, 8, 10])
    assert model.predict(frame.iloc[3]).prediction.tolist() == pytest.approx([8])
