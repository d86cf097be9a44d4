"""What sound passes through on its way to a model: rooms, noise, filters, codecs, defences."""
