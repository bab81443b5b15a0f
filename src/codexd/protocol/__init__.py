"""The socket's contract: a struct for every request, result and event."""
