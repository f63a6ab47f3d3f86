"""The demo life cycle: generation, selection, retrieval, rendering and ingestion."""
