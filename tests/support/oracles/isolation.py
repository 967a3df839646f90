"""Calling native code that may crash or print, in a forked child."""

import faulthandler
import os
import pickle
import signal
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple


class Answer(NamedTuple):
    value: Any  # None if the call raised or the child died
    log: str  # all that it printed, then its exception


def isolated(function: Callable[..., Any], *arguments: Any, seconds: int = 180) -> Answer:
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as log:
        child = os.fork()
        if child == 0:
            try:
                faulthandler.disable()
                signal.alarm(seconds)
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                result.write(pickle.dumps(function(*arguments)))
                result.flush()
            except Exception as error:
                os.write(2, f"{type(error).__name__}: {error}".encode(errors="replace"))
            finally:
                os._exit(0)
        _, status = os.waitpid(child, 0)
        result.seek(0)
        log.seek(0)
        pickled, said = result.read(), log.read().decode(errors="replace")
    if status:
        return Answer(None, f"{said}\nthe process died with status {os.waitstatus_to_exitcode(status)}")
    return Answer(pickle.loads(pickled) if pickled else None, said)
