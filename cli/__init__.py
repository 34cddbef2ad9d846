"""The command line. It parses and formats; the logic lives in the packages that it calls."""
