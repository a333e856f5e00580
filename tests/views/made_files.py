"""Small files of the formats that tests cannot write as text."""

import io
import struct
import zipfile

import xlsxwriter

WORD = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    ' xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
)


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def workbook(fill):
    """`fill` gets the book and its one sheet."""
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        fill(book, book.add_worksheet("S"))
    return stream.getvalue()


def old_workbook(rows):
    """An xls file with one sheet of texts and numbers: BIFF8 records in a compound file of one stream."""

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def part(kind, records):
        return record(0x809, struct.pack("<HH12x", 0x600, kind)) + records + record(0x0A)

    def book(sheet_at):
        return part(0x05, record(0x85, struct.pack("<IHBB", sheet_at, 0, 1, 0) + b"S"))

    def cell(row, column, value):
        place = struct.pack("<3H", row, column, 0)
        if isinstance(value, str):
            return record(0x204, place + struct.pack("<HB", len(value), 1) + value.encode("utf-16-le"))
        return record(0x203, place + struct.pack("<d", value))

    def entry(name, kind, child, first_sector, size):
        spelt = name.encode("utf-16-le")
        return struct.pack("<64sHBB3i36xiQ", spelt, len(spelt) + 2, kind, 1, -1, -1, child, first_sector, size)

    cells = b"".join(cell(at, *one) for at, row in enumerate(rows) for one in enumerate(row))
    stream = (book(len(book(0))) + part(0x10, cells)).ljust(4096, b"\0")  # the least that has whole sectors
    assert len(stream) == 4096
    header = struct.pack(
        "<8s16x5H6x10i", bytes.fromhex("d0cf11e0a1b11ae1"), 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, -2, 0, -2, 0, 0
    )
    next_sectors = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    directory = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, len(stream))
    return header.ljust(512, b"\xff") + next_sectors.ljust(512, b"\xff") + directory.ljust(512, b"\0") + stream


def pdf_page(*lines):
    """Each line is pairs of a position and a text."""
    drawing = "".join(
        f"BT /F 10 Tf {x} {700 - 14 * number} Td ({text}) Tj ET\n"
        for number, line in enumerate(lines)
        for x, text in line
    )
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources<</Font<</F 5 0 R>>>>/Contents 4 0 R>>",
        f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body = "".join(f"{n} 0 obj\n{one}\nendobj\n" for n, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()
