"""Array algorithms that only the method `auto` uses."""
