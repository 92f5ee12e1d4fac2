"""One module per resource. Each has a `router`, which `main.py` lists."""
