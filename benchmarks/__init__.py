"""Speed, scale and quality measurements. See docs/performance.md."""
