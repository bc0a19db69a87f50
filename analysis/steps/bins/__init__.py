"""Choose the bins of every channel, and describe what they hold."""
