"""Messages to the user's phone."""
