"""A checkpoint is not trusted. Each fault is named with its file, before anything is allocated."""

import copy
import os
import random

import checkpoints
import pytest
from checkpoints import file_bytes

import millpond
from millpond import load_safetensors

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def tensor(first=0, end=4, dtype="F32", shape=(1,)):
    return {"dtype": dtype, "shape": list(shape), "data_offsets": [first, end]}


def assert_refused(path, file, cause, kind=millpond.InvalidArgumentError):
    before = millpond.pool_stats("cpu").allocations
    with pytest.raises(kind, match=cause) as caught:
        load_safetensors(path, "cpu")
    message = str(caught.value)
    assert str(file) in message and message.isprintable() and len(message) < 2000
    assert millpond.pool_stats("cpu").allocations == before


FILES = [
    (b"", "truncated"),
    (file_bytes({"a": tensor()})[:20], "truncated"),
    (file_bytes({"a": tensor()}, b"123"), "truncated.*'a' ends.*past the end"),
    (LFS, "Git LFS pointer"),
    (b"\xef\xbb\xbf" + LFS, "Git LFS pointer"),
    (b"PK\3\4" + bytes(range(60)), "zip archive"),
    (b"\n<!DOCTYPE html><html>", "web page"),
    ((100_000_001).to_bytes(8, "little") + b"{}", "the limit is 100000000"),
    (file_bytes(b'{"\xff": 1}'), "not valid JSON"),
    (file_bytes(b"[" * 100_000), "not valid JSON"),
    (file_bytes([]), "not a JSON object"),
    (file_bytes(b'{"a": 1, "a": 2}'), "'a' is listed twice"),
    (file_bytes({"\x1b[2J" * 9999: 1}), "needs a dtype"),
    (file_bytes({"a": tensor(dtype="F128")}, b"1234"), "unknown dtype 'F128'"),
    (file_bytes({"a": tensor(4, 0)}, b"1234"), "impossible offsets"),
    (file_bytes({"a": tensor(-4, 0)}, b"1234"), "impossible offsets"),
    (file_bytes({"a": tensor(shape=[-1, -1])}, b"1234"), "impossible shape"),
    (file_bytes({"a": tensor(shape=[True])}, b"1234"), "impossible shape"),
    (file_bytes({"a": tensor(0, 0, shape=[0, 2**62])}), "impossible shape"),
    (file_bytes({"a": tensor(shape=[1] * 65)}, b"1234"), "impossible shape"),
    (file_bytes({"a": tensor(shape=[2])}, b"1234"), r"has 4 bytes, but F32 of shape \[2\] needs 8"),
    (file_bytes({"a": tensor(0, 1, "F4")}, b"1"), "needs 4 bits"),
    (file_bytes({"a": tensor(), "b": tensor(2, 6)}, b"123456"), "'a' and 'b' overlap"),
    (file_bytes({"a": tensor(2, 6)}, b"123456"), "2 bytes before tensor 'a'"),
    (file_bytes({"a": tensor()}, b"123456"), "last 2 bytes"),
]


@pytest.mark.parametrize(("data", "cause"), FILES, ids=[cause for _, cause in FILES])
def test_a_bad_file(tmp_path, data, cause):
    path = tmp_path / "model.safetensors"
    path.write_bytes(data)
    assert_refused(path, path, cause)


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(path := tmp_path / "model.safetensors")
    assert_refused(tmp_path, path, "not a regular file")


def test_a_bad_last_shard(tmp_path):
    checkpoints.write_shards(tmp_path)
    last = tmp_path / "model-00003-of-00003.safetensors"
    checkpoints.write(last, {"3.a": ("U8", [1])})
    assert_refused(tmp_path, last, "no tensor '3.b', though")
    last.write_bytes(LFS)
    assert_refused(tmp_path, last, "Git LFS pointer")
    last.unlink()
    assert_refused(tmp_path, last, "shard.*is missing", FileNotFoundError)


def test_a_shard_name_that_leaves_the_folder(tmp_path):
    checkpoints.write(outside := tmp_path / "outside.safetensors", {"a": ("U8", [1])})
    (folder := tmp_path / "model").mkdir()
    for name in ("../outside.safetensors", str(outside), "inner/../../outside.safetensors"):
        assert_refused(folder, checkpoints.write_index(folder, {"a": name}), "leaves its folder")
    for name in ("", "a\0b", "\ud800"):
        assert_refused(folder, checkpoints.write_index(folder, {"a": name}), "no name of a shard")


def test_a_bad_index(tmp_path):
    index = checkpoints.write_index(tmp_path, {"a": 1})
    assert_refused(tmp_path, index, "no weight_map")
    os.truncate(index, 100_000_001)
    assert_refused(tmp_path, index, "limit of an index")
    index.write_bytes(LFS)
    assert_refused(tmp_path, index, "Git LFS pointer")


def test_a_tensor_that_the_index_leaves_out_is_a_warning(tmp_path):
    checkpoints.write(tmp_path / "shard", {"a": ("U8", [1]), "b": ("U8", [1])})
    with pytest.warns(UserWarning, match="does not list.*'b'"):
        assert list(load_safetensors(checkpoints.write_index(tmp_path, {"a": "shard"}), "cpu")) == [
            "a"
        ]


def test_a_folder_that_is_empty_ambiguous_or_has_one_shard_of_several(tmp_path):
    assert_refused(tmp_path, tmp_path, "no .safetensors file", FileNotFoundError)
    for name in ("one", "other"):
        checkpoints.write(tmp_path / f"{name}.safetensors", {})
    assert_refused(tmp_path, tmp_path, "several files and no index")
    for name in ("model-00001-of-00002.safetensors", "model-00001-of-00002.fp16.safetensors"):
        (folder := tmp_path / name[20:23]).mkdir()
        checkpoints.write(folder / name, {})
        assert_refused(folder, folder, "no index of the shards")


VALUES = [
    None,
    True,
    -1,
    0,
    1,
    4,
    8,
    1.0,
    2**63,
    10**400,
    "",
    "ab",
    "U8",
    "F4",
    [],
    [0],
    [0, 0],
    {},
]


def mutated(chance, value):
    if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
        return copy.deepcopy(chance.choice(VALUES))
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del value[key]
    else:
        value[key] = mutated(chance, value[key])
    return value


def test_fuzzed_files_are_refused_or_read_as_the_safetensors_package_reads_them(tmp_path):
    reference = pytest.importorskip("safetensors")
    chance, path, accepted = random.Random(1), tmp_path / "model.safetensors", 0
    for _ in range(5000):
        header = {"a": tensor(), "b": tensor(4, 12, "U8", [2, 4]), "c": tensor(4, 4, "I8", [0, 3])}
        for _ in range(chance.randrange(3)):
            header = mutated(chance, header)
        data = bytearray(file_bytes(header, bytes(range(12))))
        if chance.random() < 0.3:
            at = chance.randrange(len(data))
            data[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        try:
            expected = {k: bytes(v["data"]) for k, v in reference.deserialize(bytes(data))}
        except reference.SafetensorError:
            expected = None
        try:
            views = load_safetensors(path, "cpu")
        except millpond.InvalidArgumentError as error:
            # The package takes the last of two entries of one name, and any shape of no bytes.
            assert expected is None or "listed twice" in str(error) or "shape" in str(error), data
        else:
            accepted += 1
            assert {name: bytes(view.view()) for name, view in views.items()} == expected, data
    assert 1000 < accepted < 4000


def test_fuzzed_indices_are_refused_or_read(tmp_path):
    expected = checkpoints.write(tmp_path / "ab", {"a": ("U8", [1]), "b": ("U8", [2])})
    chance, index, outcomes = random.Random(2), tmp_path / "index.json", set()
    for _ in range(1000):
        whole = {"weight_map": {"a": "ab", "b": "ab"}, "metadata": {"total_size": 3}}
        index.unlink(missing_ok=True)
        index.write_bytes(file_bytes([mutated(chance, whole)])[9:-1])
        try:
            outcomes.add(bytes(load_safetensors(index, "cpu", names=["a", "b"])["b"]))
        except (millpond.InvalidArgumentError, FileNotFoundError):
            outcomes.add(None)
    assert outcomes == {None, expected["b"]}


def test_a_key_that_the_metadata_repeats_is_no_fault(tmp_path):
    (path := tmp_path / "a").write_bytes(file_bytes(b'{"__metadata__": {"a": "1", "a": "2"}}'))
    assert load_safetensors(path, "cpu") == {}
