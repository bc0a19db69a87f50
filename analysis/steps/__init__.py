"""One function for each step of the workflow: records and tables in, a record or a table out.

A step's `config` holds only the keys that its task names, so it cannot depend on anything that the cache ignores.
"""
