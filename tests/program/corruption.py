"""Corruptions that a model file can suffer in a transfer or in an editor."""

import copy

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%b\nsize 9\n" % (b"0" * 64)

TRANSFER_ERRORS = {
    "empty": (lambda content: b"", "the file is empty"),
    "lfs-pointer": (lambda content: LFS_POINTER, "git lfs pull"),
    "to-crlf": (lambda content: content.replace(b"\n", b"\r\n"), None),
    "as-utf-8": (lambda content: content.decode("latin-1").encode(), None),
    "seven-bits": (lambda content: bytes(byte & 127 for byte in content), None),
    "zeros-at-the-end": (lambda content: content[:-200] + bytes(200), None),
    "twice": (lambda content: content * 2, None),
    "web-page": (lambda content: b"<!DOCTYPE html>\n<title>Not found</title>", None),
}
"""Each corruption of a file's bytes, with its error message if all file formats share one."""


def iterate_bit_flips(content, stride):
    """Yield copies of `content` with one bit flipped, in every `stride`-th byte."""
    for index in range(0, len(content), stride):
        corrupted = bytearray(content)
        corrupted[index] ^= 1 << index % 8
        yield corrupted


def iterate_json_paths(value, key_path=()):
    """Yield the key path of every item nested in the JSON `value`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*key_path, key)
            yield from iterate_json_paths(item, (*key_path, key))


def replace_json_value(content, key_path, value):
    changed = inner = copy.deepcopy(content)
    for key in key_path[:-1]:
        inner = inner[key]
    inner[key_path[-1]] = value
    return changed
