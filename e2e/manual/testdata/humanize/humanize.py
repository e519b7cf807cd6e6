"""Stands in for PyPI's humanize, since the pages have no network."""


def intword(n: int) -> str:
    return f"{n / 1e6:.1f} million"
