"""Episodes: whole runs of a method, with its calls executed in a sandbox that the user supplies."""
