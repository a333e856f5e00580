"""What S3 services demand and MinIO does not: equal parts, a new upload after a 409, and listings in order."""

import random
import re

import pytest
from places import files

from workspace import InvalidInput, Unavailable, Workspace
from workspace.backends import s3, s3_uploads
from workspace.backends.objects import ABSENT

pytestmark = pytest.mark.backends("s3")
MIB = 1024 * 1024
DATA = random.Random(1).randbytes(23 * MIB)


@pytest.fixture
def objects(relay, root, monkeypatch):
    monkeypatch.setattr(s3_uploads, "PART_BYTES", 5 * MIB)  # the least that S3 allows
    objects = s3.S3(str(root), {})
    yield objects
    objects.close()


@pytest.fixture
def two_parts_at_most(monkeypatch):
    for name in ("MAX_PARTS", "GROWTH", "_PARTS_AT_ONCE"):
        monkeypatch.setattr(s3_uploads, name, 2)


def stream(data):
    """Chunks that do not divide a part, all in one buffer."""
    buffer = bytearray(700_001)
    for start in range(0, len(data), len(buffer)):
        piece = data[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        yield memoryview(buffer)[: len(piece)]


def upload_of(request):
    return re.search(r"uploadId=([^&]+)", request.target)[1]


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.target


def part_sizes(relay):
    """For each upload, the size of each part in MiB."""
    uploads = {}
    for request in relay.requests:
        if number := re.search(r"partNumber=(\d+)", request.target):
            if copied := re.search(r"source-range: bytes=(\d+)-(\d+)", request.head):
                size = int(copied[2]) - int(copied[1]) + 1
            else:
                size = int(re.search(r"content-length: (\d+)", request.head)[1])
            uploads.setdefault(upload_of(request), {})[int(number[1])] = size / MIB
    return [[parts[number] for number in sorted(parts)] for parts in uploads.values()]


def contend(relay, times=1):
    """Each key's first uploads meet a 409. As on Amazon S3, such an upload can never be completed."""
    spoilt = {}

    def fault(request):
        if not is_completion(request):
            return None
        key = request.target.partition("?")[0]
        if list(spoilt.values()).count(key) < times:
            spoilt[upload_of(request)] = key
        return 409 if upload_of(request) in spoilt else None

    relay.fault = fault
    return spoilt


def unfinished(root, key):
    return root.client.list_multipart_uploads(Bucket=root.bucket, Prefix=(root / key).key).get("Uploads", [])


@pytest.mark.parametrize(
    ("mib", "expected"), [(5, []), (10, [[5, 5]]), (20, [[5, 5], [10, 10]]), (23, [[5, 5], [10, 10], [20, 3]])]
)
def test_parts_are_equal_however_long_a_stream_turns_out(objects, relay, root, two_parts_at_most, mib, expected):
    tag = objects.put("a", stream(DATA[: mib * MIB]))
    assert part_sizes(relay) == expected
    assert (root / "a").read_bytes() == DATA[: mib * MIB]
    assert objects.head("a").tag == tag


def test_a_known_size_takes_one_upload(objects, relay, root, two_parts_at_most):
    objects.put("a", stream(DATA), ABSENT, size=len(DATA))
    objects.put("b", [DATA], ABSENT)
    assert part_sizes(relay) == [[20, 3]] * 2
    assert (root / "a").read_bytes() == (root / "b").read_bytes() == DATA


def test_a_stream_that_fails_in_its_second_upload_leaves_nothing(objects, root, two_parts_at_most):
    def failing():
        yield DATA[: 12 * MIB]
        raise OSError("the source broke")

    with pytest.raises(OSError, match="the source broke"):
        objects.put("a", failing())
    assert (files(root), unfinished(root, "a")) == ({}, [])


@pytest.mark.parametrize("write", ["create", "replace", "copy", "stream"])
def test_an_upload_starts_again_after_a_409(objects, relay, root, write):
    data = DATA[: 6 * MIB]
    old = objects.put("a", [b"old"]) if write == "replace" else ABSENT
    (root / "source").write_bytes(data)
    spoilt = contend(relay, 2)
    if write == "copy":
        objects.copy("source", len(data), "a", ABSENT, "", "")
    else:
        objects.put("a", *((stream(data), None) if write == "stream" else ([data], old)))
    assert (len(spoilt), len(part_sizes(relay)), unfinished(root, "a")) == (2, 3, [])
    assert (root / "a").read_bytes() == data


def test_409_without_end_is_an_error_and_leaves_nothing(objects, relay, root):
    contend(relay, 100)
    with pytest.raises(Unavailable, match="409"):
        objects.put("a", [DATA[: 6 * MIB]], ABSENT)
    assert (files(root), unfinished(root, "a")) == ({}, [])


def test_a_long_stream_outlasts_a_409(objects, relay, root):
    left = relay.once(is_completion, 409)
    objects.put("blob", stream(DATA))
    assert (left, len(part_sizes(relay))) == ([], 1)

    spoilt = contend(relay)
    with pytest.raises(s3.Changed):  # which tells whoever has the stream to start again
        objects.put("a", stream(DATA), ABSENT)
    assert (len(spoilt), list(files(root))) == (1, ["blob"])


def test_a_large_file_and_its_plain_object_outlast_409s(relay, ws, other, root):
    spoilt = contend(relay)
    ws.put("big", DATA[: 9 * MIB])
    assert other.get("big") == (root / "big").read_bytes() == DATA[: 9 * MIB]
    assert len(spoilt) == 2


@pytest.mark.parametrize("bucket", ["team--usw2-az1--x-s3", "team--usw2-az1--xa-s3"])
def test_a_directory_bucket_is_refused_before_any_request(relay, bucket):
    with pytest.raises(InvalidInput, match="directory bucket.*in no order"):
        Workspace(f"s3://{bucket}/team")
    assert relay.requests == []


def test_a_listing_is_not_trusted_to_start_and_sort_as_asked(objects, root, monkeypatch):
    for name in "abc":
        (root / f".workspace/log/{name}").write_text(name)
    real = objects._call

    def from_the_start(*args, StartAfter, **request):
        return real(*args, **request)

    monkeypatch.setattr(objects, "_call", from_the_start)
    assert [one.key[-1] for one in objects.listing(".workspace/log/", ".workspace/log/a")] == ["b", "c"]
    monkeypatch.setattr(
        objects, "_call", lambda *args, **request: {"Contents": real(*args, **request)["Contents"][::-1]}
    )
    with pytest.raises(InvalidInput, match="in order"):
        next(objects.listing(".workspace/log/"))
