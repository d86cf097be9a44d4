"""Parts for plugin authors."""
