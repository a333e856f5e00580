"""Images and other binary data."""

from __future__ import annotations

from workspace.store import media
from workspace.views.previews.common import Preview, summary_line
from workspace.views.source import Source


def preview(source: Source, budget: int) -> Preview:
    media_type = media.essence(source.media_type)
    if source.unpacking_error:
        summary = summary_line(source, f"Binary ({media_type})")
        return Preview(f"{summary}\n{source.unpacking_error.message}", "get its bytes to use it")
    if source.format == "image":
        subtype = media_type.partition("/")[2].upper()
        return Preview(summary_line(source, f"{subtype} image", _dimensions(source)), "get its bytes to see it")
    with source.open() as stream:
        start = stream.read(16).hex(" ")
    return Preview(summary_line(source, f"Binary ({media_type})", f"begins {start}"), "get its bytes to use it")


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
