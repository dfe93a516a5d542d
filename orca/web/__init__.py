"""The pages, the API and the metrics. They hold no rules: each asks `orca.answers`, and renders."""
