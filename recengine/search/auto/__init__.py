"""The strategy `auto`: choosing algorithms, sharing the time among them, and blending the best."""
