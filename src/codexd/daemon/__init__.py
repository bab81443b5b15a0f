"""The process: its lifecycle, its socket, its methods and its event stream."""
