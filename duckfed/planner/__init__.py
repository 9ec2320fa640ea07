"""Turns a statement into remote fragments and a local query. docs/architecture.md gives the steps."""
