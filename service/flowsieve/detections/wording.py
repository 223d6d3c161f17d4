"""Quantities as a finding gives them."""


def in_bytes(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.{int(count < 10 * size)}f} {unit}"
    return f"{count:.0f} bytes"


def in_time(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7_200 else f"{seconds / 3_600:.0f} hours"


def in_full(count: float) -> str:
    return f"{count:,.0f}"


def other_hosts(callers: int) -> str:
    """To end a sentence about what one of so many callers does."""
    if callers <= 2:
        return "no other host does" if callers == 1 else "one other host does"
    return f"{callers - 1} other hosts do"
