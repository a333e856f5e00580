"""What lets the tests, but not the product, take Windows for POSIX: they write text as UTF-8 with its own line ends."""

from pathlib import Path


def adapt():
    import _winapi

    Path.write_text = lambda file, text, encoding="utf-8": file.write_bytes(text.encode(encoding))
    Path.read_text = lambda file, encoding="utf-8": file.read_bytes().decode(encoding)
    vars(_winapi).pop("CopyFile2", None)  # which Wine 8 lacks. `shutil` then copies by itself
