"""Serves the page, its tiles and tilehalo from one origin: `uvicorn app:app`."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from tilehalo.api import create_app

app = FastAPI()
app.mount("/tilehalo", create_app())
app.mount("/", StaticFiles(directory=Path(__file__).parent, html=True, follow_symlink=True))
