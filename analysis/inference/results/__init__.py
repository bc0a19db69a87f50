"""What a user asks of a workspace: limits, significances, intervals and diagnostics."""
