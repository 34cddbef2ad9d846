"""Moving a history in and out: git, backups and other tools."""
