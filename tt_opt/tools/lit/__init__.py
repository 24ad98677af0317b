"""Running and writing lit tests."""
