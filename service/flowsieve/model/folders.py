"""A folder that is one model, or that holds a model for each of several sources."""

from collections.abc import Sequence
from pathlib import Path

from flowsieve.model.bundle import Bundle, check_destination, models_under, replace_folder


def load_models(folder: Path) -> list[Bundle]:
    return [Bundle.load(one) for one in models_under(folder) or [folder]]


def check_replaceable(folder: Path) -> None:
    """Refuse to replace anything but models. Call it before training, to fail early."""
    models = models_under(folder)
    holds_only_models = models and len(models) == len(list(folder.iterdir()))
    for one in models if holds_only_models else [folder]:
        check_destination(one)


def save_models(bundles: Sequence[Bundle], folder: Path) -> list[Path]:
    """Where each was put. All earlier ones go, so that none is installed again by mistake."""
    check_replaceable(folder)
    places = [Path(one.manifest.schema.source if len(bundles) > 1 else "") for one in bundles]
    replace_folder(
        folder,
        {
            place / name: content
            for place, bundle in zip(places, bundles, strict=True)
            for name, content in bundle.files().items()
        },
    )
    return [folder / place for place in places]
