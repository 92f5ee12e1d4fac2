"""A data frame there and back through MLServer's pandas codec. Prints the reply's columns, as JSON."""

import json
import sys
from urllib.request import Request, urlopen

import pandas as pd
from mlserver.codecs import PandasCodec
from mlserver.types import InferenceResponse

url, rows = sys.argv[1:]
# The codec does not know the type that pandas 3 gives to text.
pd.options.future.infer_string = False
request = PandasCodec.encode_request(pd.DataFrame(json.loads(rows)), use_bytes=False)
with urlopen(Request(url, request.model_dump_json().encode())) as reply:
    frame = PandasCodec.decode_response(InferenceResponse.model_validate_json(reply.read()))
print(json.dumps(frame.to_dict("list")))
