"""Use cases, and the one owner of transactions. Each resource's `job.py` is what runs in a child process."""
