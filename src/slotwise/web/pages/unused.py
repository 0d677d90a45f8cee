"""The page of refreshes that nobody uses."""

from fastapi import APIRouter

router = APIRouter()
