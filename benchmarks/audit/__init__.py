"""The delivery audit: real workers on a real cluster, under faults. See docs/guarantees.md."""
