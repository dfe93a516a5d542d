"""Decisions. Each function takes facts and `now`, changes nothing, and returns a value with its reason."""
