"""Pins the public names and signatures. Add to these lists; never change or remove an entry."""

import ast
import builtins
import dataclasses
import inspect
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import millpond

FUNCTIONS = {
    "check_plan": "problem, plan",
    "convert_snapshot": "snapshot, trace_path",
    "current_tag": "",
    "device_count": "device_type",
    "device_info": "device",
    "download": "dst, src, *, stream=None",
    "download_async": "dst, src, stream",
    "download_batch": "copies, *, stream=None",
    "enable_peer_access": "device, peer",
    "enable_rdma": "device",
    "load_safetensors": "path, device, *, names=None",
    "pinned_stats": "",
    "plan_memory": "problem, *, time_limit_seconds=10, work_budget=None, threads=0, "
    "first_fit=False, progress=None",
    "pool_stats": "device",
    "reset_peak_stats": "device",
    "set_current_tag": "tag",
    "set_memory_limit": "device, limit_bytes",
    "set_throttle": "device, on",
    "set_pinned_cache_limit": "limit_bytes",
    "sleep_tag": "device, tag, contents",
    "start_trace": "path",
    "stop_trace": "",
    "tag_scope": "tag",
    "tag_stats": "device, tag",
    "trim": "device",
    "upload": "dst, src, *, stream=None",
    "upload_async": "dst, src, stream",
    "upload_batch": "copies, *, stream=None",
    "upload_file": "dst, path, offset=0, *, stream=None",
    "upload_file_batch": "copies, *, stream=None",
    "wake_tag": "device, tag",
    "move_tag": "device, tag, residence",
    "overflow_scope": "device, tag",
    "set_host_limit": "device, limit_bytes",
    "set_out_of_memory_handler": "device, handler",
    "set_tag_overflow": "device, tag, overflow",
}

VIEW = "data device dtype shape size __cuda_array_interface__ __dlpack__ __dlpack_device__"
VIEWS = {"view": "dtype='uint8', shape=None, *, offset=0"}

# Each class, with the arguments that make one, if users do, and its attributes and methods.
CLASSES = {
    "BufferView": (None, VIEW, VIEWS),
    "DeviceInfo": (None, "fallback_reason free_bytes name total_bytes virtual_memory", {}),
    "DeviceMemoryBuffer": ("size, device, *, alignment=256", VIEW, VIEWS),
    "GrowableBuffer": (
        "capacity, device",
        "capacity data device size __dlpack__ __dlpack_device__",
        VIEWS | {"resize": "size"},
    ),
    "HostMemoryBuffer": ("size, device, *, alignment=256", VIEW, VIEWS),
    "Plan": ("arenas, placements, optimal=False", "arenas optimal placements", {}),
    "PlanAlias": ("parent, offset=0", "offset parent", {}),
    "PlanArena": (
        "device, size, alignment=1, lower_bound_bytes=0",
        "alignment device lower_bound_bytes size",
        {},
    ),
    "PlanBuffer": (
        "lower, upper, size, *, alignment=1, name='', offset=None, hint=None, gaps=(), "
        "memory=None, weight=0, alias=None",
        "alias alignment gaps hint lower memory name offset size upper weight",
        {},
    ),
    "PlanGap": (
        "lower, upper, window_start=0, window_end=0",
        "lower upper window_end window_start",
        {},
    ),
    "PlanMemory": ("device='cpu', capacity=None, name=''", "capacity device name", {}),
    "PlanPlacement": ("memory, offset, size", "memory offset size", {}),
    "PlanProblem": ("buffers, memories=()", "buffers memories", {}),
    "PlanProgress": (None, "arena_bytes lower_bound_bytes memory seconds", {}),
    "PoolStats": (
        None,
        "allocations asleep_bytes cached_bytes fence_calls graph_bytes limit_bytes live_bytes"
        " memory_calls peak_live_bytes peak_reserved_bytes pending_bytes reserved_bytes"
        " host_bytes host_limit_bytes peak_host_bytes",
        {},
    ),
    "OutOfMemoryReport": (None, "device device_free_bytes requested_bytes retries stats", {}),
    "SharedBuffer": (
        "size, device",
        VIEW + " access",
        VIEWS
        | {
            "export_descriptors": "access='read_write'",
            "import_descriptors": "descriptors, access='read_write'",
        },
    ),
    "SnapshotSummary": (
        None,
        "allocations device earlier_allocations peak_live_bytes peak_reserved_bytes",
        {},
    ),
}

ERRORS = {
    "Error": "Exception",
    "InvalidArgumentError": "ValueError",
    "InvalidStateError": "RuntimeError",
    "NotFoundError": "RuntimeError",
    "NotSupportedError": "RuntimeError",
    "OutOfMemoryError": "MemoryError",
}

ADAPTERS = {
    "cupy.py": {"declare_use": "array, stream", "install": "*, pinned=False"},
    "executorch.py": {
        "memory_planning_pass": "*, work_budget=_DEFAULT_WORK_BUDGET, **options",
        "plan_tensors": "alignment, specs, graph_module, graph_signature, extra_padding=0, *, "
        "work_budget=_DEFAULT_WORK_BUDGET",
    },
    "torch/__init__.py": {"download": "tensor", "install": "", "upload": "tensor, device='cuda'"},
}
ADAPTERS["torch/__init__.py"]["load_file"] = "path, device, *, names=None"
ADAPTERS["torch/__init__.py"]["sleep"] = "*objects, wake=None"
ADAPTER_CLASSES = {"torch/__init__.py": ["Sleep"]}


def arguments_of(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))[1:-1]


def assert_extends(present, pinned):
    """Every call that suits `pinned` means the same for `present`."""
    old, new = (
        inspect.signature(eval(f"lambda {text}: 0", {"_DEFAULT_WORK_BUDGET": ...})).parameters
        for text in (pinned, present)
    )
    for position, (name, parameter) in enumerate(old.items()):
        assert new.get(name) == parameter
        assert parameter.kind != parameter.POSITIONAL_OR_KEYWORD or list(new)[position] == name
    for name in new.keys() - old.keys():
        assert new[name].default is not new[name].empty, f"{name} is new, and required"


@pytest.mark.parametrize(
    "present", ["a", "b, a=1", "a, b=2", "a, *, b=1", "a, c=0, b=1", "a, b=1, *, c"]
)
def test_a_breaking_change_is_noticed(present):
    assert_extends("a, b=1, c=2, *, d=3", "a, b=1")
    with pytest.raises(AssertionError):
        assert_extends(present, "a, b=1")


def test_every_public_name_is_listed():
    assert sorted(millpond.__all__) == sorted([*FUNCTIONS, *CLASSES, *ERRORS])
    assert isinstance(millpond.__version__, str)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    assert_extends(arguments_of(getattr(millpond, name)), FUNCTIONS[name])


def test_a_scope_may_cover_all_threads():
    assert_extends(arguments_of(millpond.tag_scope), "tag, *, all_threads=False")


def test_what_a_sleep_gives():
    pytest.importorskip("torch")
    public = {name for name in dir(millpond.torch.Sleep) if not name.startswith("_")}
    assert public == {"freed_bytes", "kept_bytes", "wake"}


def test_a_trace_may_have_stacks():
    assert_extends(arguments_of(millpond.start_trace), "path, *, stacks=False")


@pytest.mark.parametrize("name", CLASSES)
def test_class(name):
    kind = getattr(millpond, name)
    arguments, attributes, methods = CLASSES[name]
    if arguments is not None:
        assert_extends(arguments_of(kind.__init__), arguments)
    elif dataclasses.is_dataclass(kind):
        assert all(field.kw_only for field in dataclasses.fields(kind))
    public = {member for member in dir(kind) if not member.startswith("_")}
    protocols = {member for member in attributes.split() if member.startswith("_")}
    assert public | (protocols & set(dir(kind))) == {*attributes.split(), *methods}
    for method, pinned in methods.items():
        assert_extends(arguments_of(getattr(kind, method)), pinned)


@pytest.mark.parametrize("name", ERRORS)
def test_error(name):
    error = getattr(millpond, name)("message")
    assert isinstance(error, millpond.Error) and isinstance(error, getattr(builtins, ERRORS[name]))
    assert error.driver_error == 0


@pytest.mark.parametrize("file", ADAPTERS)
def test_adapter(file):
    # From the source, as the package that it adapts may be absent.
    source = Path(millpond.__file__).parent.joinpath(file).read_text()
    exported = ast.literal_eval(re.search(r"^__all__ = (\[.*?\])", source, re.M | re.S)[1])
    assert sorted(exported) == sorted([*ADAPTERS[file], *ADAPTER_CLASSES.get(file, [])])
    functions = {node.name: node for node in ast.parse(source).body if hasattr(node, "args")}
    for name, pinned in ADAPTERS[file].items():
        for node in ast.walk(functions[name].args):
            node.annotation = None
        assert_extends(ast.unparse(functions[name].args), pinned)


def test_the_added_commands(tmp_path):
    def command(*arguments):
        return subprocess.check_output([sys.executable, "-m", "millpond", *arguments], text=True)

    assert "run (SCRIPT | -m MODULE | -c CODE)" in command("run", "--help")
    flags = set(re.findall(r"(?<![\w-])--?[a-z]+", command("convert", "--help"))) - {"-m"}
    assert flags == {"-h", "--help", "-o", "--output", "--json"}

    event = {"action": "alloc", "addr": 512, "size": 1, "stream": 0}
    snapshot = tmp_path / "snapshot.pickle"
    snapshot.write_bytes(pickle.dumps({"segments": [], "device_traces": [[event]]}))
    result = json.loads(command("convert", snapshot, "-o", tmp_path / "trace.csv", "--json"))
    assert result.pop("warnings") == []
    assert list(result) == ["devices"]
    assert set(result["devices"][0]) == set(CLASSES["SnapshotSummary"][1].split())
