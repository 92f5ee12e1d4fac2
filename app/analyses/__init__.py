"""Questions about a trained model: more data, more complexity, which inputs, and other rows."""
