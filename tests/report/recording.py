"""Writes traces with stacks, as programs would."""

import itertools
import re

HEADER = (
    b"# millpond trace 2\n"
    b"action,id,size,stream,time_ns,device,tag,stack,frame,file,line,function,offset,build_id\n"
)
TORCH = "/env/lib/python3.12/site-packages/torch/nn/modules/linear.py:125"


def field(text):
    escaped = re.sub(rb"[\x00-\x1f\\]", lambda found: b"\\x%02X" % found[0][0], text)
    return b'"' + escaped.replace(b'"', b'""') + b'"'


class Recording:
    """A stack is its frames, outermost first, each as "file:line" or (file, line, function)."""

    def __init__(self):
        self.rows = []
        self._stacks = {(): b""}
        self._ids = itertools.count(1)

    def _stack(self, frames):
        if frames not in self._stacks:
            caller, frame, number = self._stack(frames[:-1]), frames[-1], next(self._ids)
            parts = (*frame.split(":"), "f") if isinstance(frame, str) else frame
            fields = (
                field(part if isinstance(part, bytes) else str(part).encode()) for part in parts
            )
            self.rows.append(b"frame,%d,,,,,,,,%s" % (number, b",".join(fields)))
            self.rows.append(b"stack,%d,,,,,,%s,%d" % (number, caller, number))
            self._stacks[frames] = b"%d" % number
        return self._stacks[frames]

    def allocate(self, size, *frames):
        block = next(self._ids)
        self.rows.append(b"allocate,%d,%d,0,,cuda:0,,%s" % (block, size, self._stack(frames)))
        return block

    def refuse(self, size, *frames):
        self.rows.append(b"refuse,,%d,0,,cuda:0,,%s" % (size, self._stack(frames)))

    def free(self, *blocks):
        self.rows += [b"free,%d,0,0,,cuda:0" % block for block in blocks]

    def text(self):
        return HEADER + b"\n".join(self.rows) + b"\n# end\n"


def training(steps, random, leak=None, setup=0):
    """`leak` is "loss", "graph" or "history". All is freed at the end, as when Python exits."""
    trace = Recording()
    for _ in range(setup):
        trace.free(trace.allocate(1 << 20, "train.py:5"))
    kept = [trace.allocate(4 << 20, "train.py:10", TORCH) for _ in range(24)]
    gradients, history = [], []
    for step in range(steps):
        size = random.randrange(1, 64) << 14
        trace.free(*gradients)
        saved = [trace.allocate(size, "train.py:20", "model.py:7", TORCH) for _ in range(12)]
        loss = trace.allocate(4, "train.py:21")
        gradients = []
        for block in reversed(saved):
            gradients.append(trace.allocate(4 << 20, "train.py:22"))
            kept.append(block) if leak == "graph" else trace.free(block)
        for _ in range(12):
            kept += [trace.allocate(4 << 20, "train.py:23")] if step == 0 else []
            trace.free(trace.allocate(4 << 20, "train.py:23"))
        kept.append(loss) if leak == "loss" else trace.free(loss)
        if leak == "history":
            history.append(trace.allocate((step + 1) << 16, "train.py:24"))
            trace.free(*history[:-1])
            del history[:-1]
    trace.free(*kept, *gradients, *history)
    return trace


def serving(requests, random, leak_chance=0):
    """Requests that overlap, each with a cache that grows, all through one helper."""
    trace, running, recent = Recording(), [], []
    while requests or running:
        if requests and random.random() < 0.2:
            requests -= 1
            running.append([random.randrange(2, 40), []])
        for request in list(running):
            request[0] -= 1
            request[1].append(trace.allocate(1 << 20, "server.py:30", "buffers.py:3"))
            trace.free(trace.allocate(1 << 22, "server.py:31", "buffers.py:3"))
            if request[0] == 0:
                running.remove(request)
                trace.free(*request[1])
                recent.append(trace.allocate(random.randrange(1, 1 << 20), "server.py:40"))
                if len(recent) > 16:
                    trace.free(recent.pop(random.randrange(16)))
                if random.random() < leak_chance:
                    trace.allocate(512, "server.py:50", "buffers.py:3")
    return trace
