"""The report: figures, tables and one HTML page, from the steps' records. Importing this file is cheap."""
