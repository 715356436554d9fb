"""The serving side: detector, model store and Kafka access, and the loop above them."""
