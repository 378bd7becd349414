"""The tasks of dm_control, one file per domain, and those of Brax."""
