"""The ceiling for /predict: a FastAPI route that validates the same body and returns a constant."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Rows(BaseModel):
    model: str
    rows: list[dict[str, Any]]


@app.post("/predict")
async def predict(body: Rows) -> dict[str, list[float]]:
    return {"predictions": [0.5]}
