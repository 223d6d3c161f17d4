"""Ids that replicas can make without asking one another."""

import secrets


def new_id() -> str:
    return secrets.token_hex(8)
