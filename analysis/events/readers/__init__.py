"""Find ROOT, Parquet and CSV files, here or on XRootD servers, and read their columns."""
