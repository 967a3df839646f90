"""Run a command with $TFLITE_FLEX_PYTHON set to a Python that has imported TensorFlow already.

    ORACLES/flex/bin/python scripts/with_flex.py python -m scripts.check_rewrites FOLDER

The import takes seconds, and a check starts that Python for each model. Here each start is a fork of this
process, which takes over the caller's streams. It understands only `-c CODE ARGUMENTS`.
"""

import json
import os
import socket
import socketserver
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

_MOST_BYTES = 2**16
_CLIENT = f"""#!{sys.executable} -IS
import json, os, socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect(sys.argv[0] + ".socket")
socket.send_fds(link, [json.dumps([os.getcwd(), *sys.argv[1:]]).encode()], [0, 1, 2])
sys.exit(link.recv(2) != b"ok")
"""


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    timeout = 0.2  # seconds between looks at the command
    block_on_close = False


class _RunCode(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        message, streams, _, _ = socket.recv_fds(self.request, _MOST_BYTES, 3)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        folder, flag, code, *arguments = json.loads(message)
        if flag != "-c":
            raise ValueError(f"expected -c, not {flag}")
        os.chdir(folder)
        sys.argv = [flag, *arguments]
        exec(code, {"__name__": "__main__"})
        sys.stdout.flush()
        self.request.sendall(b"ok")


def main() -> int:
    del sys.path[0]  # this folder, whose modules would hide others
    import_module("tensorflow")
    with tempfile.TemporaryDirectory() as folder:
        client = Path(folder, "python")
        client.write_text(_CLIENT)
        client.chmod(0o700)
        with _Server(f"{client}.socket", _RunCode) as server:
            command = subprocess.Popen(sys.argv[1:], env={**os.environ, "TFLITE_FLEX_PYTHON": str(client)})
            while command.poll() is None:
                server.handle_request()
    return command.returncode


if __name__ == "__main__":
    sys.exit(main())
