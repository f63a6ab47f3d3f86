"""An open chat model that runs on the local CPU."""
