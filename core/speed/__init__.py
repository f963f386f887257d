"""How fast the models run on this machine, and how fast they could."""
