"""The service on Kafka. Groups and transactions do all the coordinating."""
