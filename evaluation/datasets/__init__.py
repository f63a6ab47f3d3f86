"""Loading and building evaluation cases."""
