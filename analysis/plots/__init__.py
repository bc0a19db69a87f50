"""One function a figure: results and a `Style` in, a matplotlib Figure out."""
