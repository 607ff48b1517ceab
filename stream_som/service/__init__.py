"""The long-lived service, on Kafka or on a file, and what it tells its operator."""
