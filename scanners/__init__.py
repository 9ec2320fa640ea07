"""The scanners that come with duckfed. Installed as `duckfed_scanners`, and found through entry points."""
