"""The pages."""

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse


def add_to(app: FastAPI) -> None:
    pass


def error_page(request: Request, status: int, text: str) -> Response:
    return PlainTextResponse(text, status)
