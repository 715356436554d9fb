"""How a worker is doing: metrics, health checks, and the endpoint that serves them."""
