"""Gradients through the books: the market ignores the investor, so a path's outcome is differentiable."""
