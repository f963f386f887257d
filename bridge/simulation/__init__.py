"""A broker and a terminal that exist only in Barcast: the paper account, and the replay of bar files."""
