"""Snapshots of datasets that something other than orca writes."""
