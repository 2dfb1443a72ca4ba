"""The density of bids, with the values behind them summed out on a grid."""
