"""Which models a run covers, and so which overrides are stale and which baseline entries are gone."""

import glob
import os
from collections.abc import Collection, Iterator, Sequence

from tflite_partition.atomic import is_same_file
from tflite_partition.errors import ConfigError
from tflite_partition.format.load.folders import is_taken
from tflite_partition.format.load.identify import (
    INPUT_SUFFIXES,
    SEPARATOR,
)
from tflite_partition.format.load.sources import STDIN, Source, find_sources, open_source, split_member
from tflite_partition.gate.baseline import Baseline
from tflite_partition.gate.config import Config
from tflite_partition.gate.paths import Globs, native, relative
from tflite_partition.gate.results import Result
from tflite_partition.gate.settings import is_delegate_file


def is_about(config: Config, typed: Sequence[str]) -> bool:
    """A file that lists its own models says nothing about those outside it and its folder."""
    own = Globs([os.curdir, *config.paths.patterns], config.paths.folder)
    around = Globs(typed, os.curdir)
    return not (typed and config.paths.patterns) or config.path in around or any(p in own for p in typed)


class Targets:
    """The paths that were typed, or else the configuration's, without what is excluded."""

    def __init__(self, typed: Sequence[str], exclude: Sequence[str], config: Config) -> None:
        self._typed, self._config = Globs(typed, os.curdir), config
        self._excluded = (Globs(exclude, os.curdir), config.exclude)
        self.names_files = bool(typed) and all(os.path.isfile(split_member(path)[0]) for path in typed)
        paths = _typed_paths(typed) if typed else _configured_paths(config)
        found = {relative(source.path, os.curdir): source for source in find_sources(paths)}
        self.sources = [source for source in found.values() if not self.excludes(source.path)]
        if not self.sources and not self.names_files:  # a hook may well name only an excluded file
            raise ConfigError("every model is excluded")

    def excludes(self, path: str) -> bool:
        return any(path in globs for globs in self._excluded)

    def would_cover(self, path: str) -> bool:
        """For a file that is no longer there."""
        globs = self._typed if self._typed.patterns else self._config.paths
        is_model = path.lower().endswith(INPUT_SUFFIXES)
        return is_model and path in globs and not self.excludes(path)

    def check_overrides(self, results: Sequence[Result]) -> None:
        for number, override in enumerate(self._config.overrides):
            for pattern in override.globs.patterns:
                if not self._has_model(pattern, results):
                    raise ConfigError(
                        f"{self._config.path}: overrides[{number}].paths: {pattern!r} matches no model "
                        "(it is relative to this file; ** crosses folders)"
                    )

    def _has_model(self, pattern: str, results: Sequence[Result]) -> bool:
        folder, file_pattern = self._config.paths.folder, pattern.partition(SEPARATOR)[0]
        whole, files = Globs([pattern], folder), Globs([file_pattern], folder)
        if any(each.path in (files if each.error else whole) for each in results):
            return True
        if not self._typed.patterns:
            return False
        # A run on some of the models leaves the others' overrides unused.
        opened = Globs([source.path for source in self.sources], os.curdir)
        sources = find_sources(_expand(file_pattern, folder))
        return any(not source.error and source.path not in opened for source in sources)

    def vanished(self, baseline: Baseline, folder: str, results: Sequence[Result]) -> list[str]:
        """The keys of the entries that this run would have met, had their models still been there."""
        if not (unmet := baseline.keys() - {relative(result.path, folder) for result in results}):
            return []
        opened = {relative(source.path, folder) for source in self.sources}
        unread = Globs([result.path for result in results if result.error], os.curdir)
        return [key for key in sorted(unmet) if self._is_gone(key, folder, opened, unread)]

    def _is_gone(self, key: str, folder: str, opened: Collection[str], unread: Globs) -> bool:
        path = os.path.join(folder, native(key))
        if (self._typed.patterns and path not in self._typed) or path in unread or key == STDIN:
            return False
        file, member = split_member(path)
        if member is not None and relative(file, folder) in opened:
            return not self.excludes(path)
        return not os.path.lexists(file)


def from_hook(changed: Sequence[str], config: Config) -> list[str] | None:
    """The paths to check for the files that a commit changes, or None if no model is concerned.

    A change of the configuration, its baseline or a delegate file concerns all of its models.
    """
    settings = [config.path, config.baseline or "", *filter(is_delegate_file, config.delegates)]
    if config.paths.patterns and any(is_same_file(path, each) for path in changed for each in settings):
        return []
    return [path for path in changed if is_taken(path) and any(open_source(Source(path, None, True)))] or None


def _typed_paths(typed: Sequence[str]) -> Iterator[str]:
    """A missing file stays, to be reported with the unreadable ones."""
    for path in typed:
        if glob.escape(path) == path:
            yield path
        elif found := _expand(path, ""):
            yield from found
        else:
            raise ConfigError(f"{path} matches nothing")


def _configured_paths(config: Config) -> Iterator[str]:
    if not config.paths.patterns:
        raise ConfigError("nothing to check: name a PATH, or list 'paths' in tflite-partition.toml")
    for pattern in config.paths.patterns:
        if not (found := _expand(pattern, os.path.dirname(config.path))):
            raise ConfigError(f"{config.path}: paths: {pattern!r} matches nothing")
        yield from found


def _expand(pattern: str, folder: str) -> list[str]:
    """The paths that exist. A name is itself before it is a glob."""
    literal = os.path.join(folder, pattern)
    if os.path.lexists(split_member(literal)[0]):
        return [literal]
    found = glob.glob(pattern, root_dir=folder or None, recursive=True)
    paths = sorted(os.path.join(folder, path).replace(os.sep, "/") for path in found)
    if os.path.basename(pattern).strip("*"):
        return paths
    return [path for path in paths if _holds_model(path)]  # `models/*` does not mean its README


def _holds_model(path: str) -> bool:
    if os.path.isdir(path):
        return any(source.path != path for source in find_sources([path]))
    return is_taken(path)
