"""The demo: traffic to try Ringfence on, and a run of the whole product over it."""
