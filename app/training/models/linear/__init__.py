"""Linear models under any loss and the elastic net."""
