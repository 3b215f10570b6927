"""What to make of a strategy: evaluation, advice, backtests, explanations and reports."""
