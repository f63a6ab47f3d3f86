"""Tables, plots and report files, computed from outcomes."""
