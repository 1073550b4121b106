"""The server. A request flows: intake → http or stream → batcher → predictor; `worker` holds the parts together."""
