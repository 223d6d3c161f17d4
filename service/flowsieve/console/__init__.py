"""The console: static pages that call the same API as everyone else."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
