"""The main job. An edit goes through hooks, intake, scheduler, batch, ledger and mailbox."""
