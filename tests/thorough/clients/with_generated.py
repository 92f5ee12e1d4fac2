"""A whole job through the client that openapi-python-client generates. Prints what came back, as JSON."""

import json
import sys
from pathlib import Path

from betahat_client import Client, models
from betahat_client.api.datasets import create_dataset
from betahat_client.api.models import create_model, export_model, import_model
from betahat_client.api.predicting import predict
from betahat_client.types import File

url, table, row = sys.argv[1:]
client = Client(url, raise_on_unexpected_status=True, timeout=100)
with Path(table).open("rb") as file:
    dataset = create_dataset.sync(client=client, body=models.CreateDatasetFilesBody(file=File(file, "churn.csv")))
replies = []
for kind in (models.TrainingSpecModelType1.LINEAR, models.ModelSpec(type_=models.ModelSpecType.ADDITIVE)):
    model = create_model.sync(client=client, body=models.TrainingSpec(dataset.id, "churned", model=kind))
    copy = import_model.sync(client=client, body=export_model.sync(model.id, client=client))
    rows = [models.PredictRequestRowsType0Item.from_dict(json.loads(row))]
    answers = [predict.sync(client=client, body=models.PredictRequest(each.id, rows=rows)) for each in (model, copy)]
    replies.append({"id": model.id, "auc": model.metrics.cv.auc, "shares": [each.probabilities for each in answers]})
print(json.dumps(replies))
