"""One self-contained HTML page for a run, or for a comparison of runs."""
