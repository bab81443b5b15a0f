"""Reviews that nobody asks for by name. An edit goes through intake, queue, scheduler and batch."""
