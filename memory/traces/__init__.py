"""Demos from logged conversations: `records` → `formats` → `turns` → `extraction` → `reader`."""
