"""Find ROOT, Parquet and CSV files, here or on grid storage, and read their columns."""
