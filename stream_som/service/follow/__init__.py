"""The service with no broker, which follows a log file."""
