"""Every published figure, measured beside its peer. See docs/performance.md."""
