"""What `--verify` found, as a message and an exit status."""

from tflite_partition.cli.console import EXIT_BREACH, EXIT_MODEL, print_error
from tflite_partition.verification.job import Job
from tflite_partition.verification.parent import verify


class NotVerified(Exception):
    """Raised inside the block that writes the result, so that nothing is left behind."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    def report(self) -> int:
        print_error(f"{self}; nothing was written")
        return self.status


def require_identical(job: Job) -> str:
    """Return the sentence to print once the result is in place."""
    kind, detail = verify(job)
    require_passed(kind, detail)
    return f"Verified: identical to the bit ({detail})."


def require_passed(kind: str, detail: str) -> None:
    if kind == "different":
        raise NotVerified(f"verification failed: {detail.rstrip('.')}", EXIT_BREACH)
    if kind == "unverified":
        raise NotVerified(f"could not verify: {detail.rstrip('.')}", EXIT_MODEL)
