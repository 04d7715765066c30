"""Re-readable sources of row blocks, and the sum over them."""
