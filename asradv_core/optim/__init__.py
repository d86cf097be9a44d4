"""One descent loop, and the parts that attacks wire into it."""
