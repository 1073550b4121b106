"""The FastAPI app, and `serve`, which hands it to uvicorn."""

from tilehalo.api.app import create_app

__all__ = ["create_app"]
