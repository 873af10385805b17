"""Rolling-window backtests and the decisions drawn from them."""
