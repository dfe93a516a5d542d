"""The loop of `orca run`: ticks, step processes and leases."""
