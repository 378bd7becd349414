"""The command line. It parses flags and calls the library."""
