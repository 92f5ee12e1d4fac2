"""From a request to the candidates to fit. Nothing here reads a row."""
