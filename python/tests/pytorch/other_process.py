"""Another Python program, which runs the lines that it is sent."""

import os
import pickle
import subprocess
import sys
from multiprocessing.connection import Connection, Pipe


class OtherProcess:
    """Under Millpond with `run` as that command's options, or for None on PyTorch's allocator."""

    def __init__(self, run=(), **variables):
        folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        path = os.pathsep.join(each for each in folders if not each.endswith("_startup"))
        self._pipe, theirs = Pipe()
        launcher = [] if run is None else ["-m", "millpond", "run", *run]
        self.process = subprocess.Popen(
            [sys.executable, *launcher, __file__, str(theirs.fileno())],
            env={**os.environ, "PYTHONPATH": path, **variables},
            pass_fds=[theirs.fileno()],
        )
        theirs.close()

    def run(self, lines, **names):
        """Gives what they leave in `result`, or raises what they raise."""
        self._pipe.send_bytes(pickle.dumps((lines, names)))
        assert self._pipe.poll(100)
        if isinstance(result := pickle.loads(self._pipe.recv_bytes()), Exception):
            raise result
        return result

    def end(self):
        self._pipe.close()
        return self.process.wait(30)


def serve(pipe):
    scope = {}
    exec("import torch; from torch.multiprocessing.reductions import reduce_tensor", scope)
    scope["torch"].zeros(1, device="cuda")
    while True:
        try:
            lines, names = pickle.loads(pipe.recv_bytes())
        except EOFError:
            return
        try:
            scope.update(names)
            exec(lines, scope)
        except Exception as error:
            scope["result"] = RuntimeError(str(error))
        pipe.send_bytes(pickle.dumps(scope.pop("result", None)))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
