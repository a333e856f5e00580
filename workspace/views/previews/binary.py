"""Images and other binary data."""

from __future__ import annotations

from workspace.store import media
from workspace.views.previews.glance import Glance, summary
from workspace.views.source import Source


def glance(source: Source, room: int) -> Glance:
    kind = media.essence(source.media_type)
    if source.format == "image":
        return Glance(
            summary(source, f"{kind.partition('/')[2].upper()} image", _dimensions(source)), "get its bytes to see it"
        )
    with source.open() as stream:
        start = stream.read(16).hex(" ")
    return Glance(summary(source, f"Binary ({kind})", f"begins {start}"), "get its bytes to use it")


def _dimensions(source: Source) -> str:
    import io

    import imagesize

    with source.open() as stream:
        start = io.BytesIO(stream.read(4 * 1024 * 1024))
    try:
        width, height = imagesize.get(start)
    except ValueError:
        return ""
    return f"{width} × {height} pixels" if width > 0 else ""
