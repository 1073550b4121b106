"""The schema, the formats of a pose, and histories on the model's clock."""
