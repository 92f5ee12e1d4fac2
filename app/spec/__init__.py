"""What users send and get back, as pydantic models shared by the API, storage and training."""
