"""The state, and one module for each node. A node reads the state, calls a service and returns an update."""
