"""Claims, leases, child processes and cancellation; nothing about what a job computes."""
