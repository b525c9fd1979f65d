"""Single trees: CART, ID3 and C4.5."""
