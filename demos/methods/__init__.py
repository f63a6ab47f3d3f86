"""Methods: how each of the four steps is done."""
