"""Everything that talks to Kafka or HTTP. Nothing here knows MIME or the mathematics."""
