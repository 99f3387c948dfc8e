"""Match this run's slides to those that an output folder knows, so that each is counted once.

Since the last run, a slide may have been added, changed, moved, renamed or removed.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from ..core.atomic import discard, numbered
from ..core.errors import FileInUseError
from .index import NOT_FINISHED, Entry, Index, Place
from .records import Record, Say, Target, readable, stamp
from .result_files import rename, withdraw
from .scenes import Scene

_SET_ASIDE = "now has .earlier in its files' names"


class _Vanished:
    """The known scenes that are no longer where they were, and may turn up elsewhere."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._by_content: dict[str, list[str]] = defaultdict(list)
        #: One that never had a result has only its file's name and its number to go by.
        self._by_name: dict[tuple[str, int], str] = {}

    def add(self, stem: str, place: Place, records: Collection[Record]) -> None:
        self._names[stem] = name = Path(place.found_as).name
        for record in records:
            self._by_content[record.fingerprint].append(stem)
        if not records:
            self._by_name[name, place.scene] = stem

    def take(self, scene: Scene) -> str | None:
        """Take out the one that ``scene`` is, if any, and return its stem."""
        if not self._names:
            return None
        same_content = self._by_content.get(scene.fingerprint() or "", [])
        stems = [stem for stem in same_content if stem in self._names]
        stems.sort(key=lambda stem: self._names[stem] != scene.path.name)  # a namesake first
        stem = stems[0] if stems else self._by_name.pop((scene.path.name, scene.number), None)
        if stem:
            del self._names[stem]
        return stem


class Tracker:
    """Brings an index, and the files that it lists, into line with the slides as they now are."""

    def __init__(self, folder: Path, index: Index, kind: str, say: Say) -> None:
        self._folder, self._index, self._kind, self._say = folder, index, kind, say
        self._kinds = {kind} | {entry.kind for entry in index.results.values()}
        self._taken = {stem.lower() for stem in index.places}
        # Whoever wrote x.nuclei.csv, no slide of ours may take the stem x.
        for file in folder.iterdir():
            for one in self._kinds:
                stem, _, ending = file.name.lower().rpartition(f".{one}.")
                if not ending.startswith(("earlier", "edited")):
                    self._taken.add(stem)

    def assign(self, scenes: Sequence[Scene], searched: Sequence[Path]) -> list[str]:
        """Return the stem of each scene's files. ``searched`` are the folders that were given."""
        places = self._index.places
        known = self._known_stems(scenes)
        present = set(known)
        absent = {stem: place for stem, place in places.items() if stem not in present}
        vanished = self._vanished(absent)

        stems, looked_in = [], set()
        for scene, stem in zip(scenes, known, strict=True):
            place = Place.of(scene)
            if stem is None and (old := vanished.take(scene)):
                looked_in.add(absent.pop(old).folder)
                stem = self._follow(old, scene)
            elif stem is None:
                stem = self._new_stem(scene)
            if stem in places and places[stem].revision != scene.revision:
                self._withdraw_other_analyses(stem, scene)
            places[stem] = place
            looked_in.add(place.folder)
            stems.append(stem)

        self._settle(absent, {places[stem].path for stem in stems}, searched, looked_in)
        return stems

    def _vanished(self, absent: dict[str, Place]) -> _Vanished:
        vanished = _Vanished()
        for stem, place in absent.items():
            if _is_gone(place.path):
                vanished.add(stem, place, self._records(stem).values())
        return vanished

    def _settle(
        self,
        absent: dict[str, Place],
        current_files: set[str],
        searched: Sequence[Path],
        looked_in: set[Path],
    ) -> None:
        """Decide what becomes of the known scenes that are not in this run."""
        searched = [folder.resolve() for folder in searched]
        for stem, place in absent.items():
            was_searched_for = any(place.folder.is_relative_to(folder) for folder in searched)
            was_removed = was_searched_for and _is_gone(place.found_as)
            if was_removed or place.path in current_files:  # or its file has fewer scenes now
                self._forget(stem)
            elif place.folder in looked_in:
                # Only named files were given, and jobs often copy a slide in and then delete it.
                place.missing = _is_gone(place.path)

    def _known_stems(self, scenes: Sequence[Scene]) -> list[str | None]:
        """Return the stem that each scene's path already has, if any."""
        # On Windows and macOS, a name may have changed in case alone.
        similar = defaultdict(list)
        for stem, place in self._index.places.items():
            similar[place.path.casefold(), place.scene].append((stem, place.path))
        known = []
        for scene in scenes:
            path = str(scene.path.resolve())
            candidates = similar[path.casefold(), scene.number]
            match = next((one for one in candidates if _same_file(one[1], path)), None)
            if match:
                candidates.remove(match)
            known.append(match[0] if match else None)
        return known

    def _records(self, stem: str) -> dict[str, Record]:
        """Return a scene's records, by kind of analysis."""
        found = {kind: Target(self._folder, stem, kind).earlier_record() for kind in self._kinds}
        return {kind: record for kind, record in found.items() if record}

    def _new_stem(self, scene: Scene) -> str:
        """Take the slide's own name, with -2, -3 added if another has it."""
        path = scene.path.absolute()
        name = path.name if path.is_dir() and path.suffix.lower() != ".zarr" else path.stem
        name = readable(name).replace("?", "_")
        if scene.number > 1:
            name = f"{name}.scene{scene.number}"
        stem = next(one for one in numbered(name) if one.lower() not in self._taken)
        self._taken.add(stem.lower())
        return stem

    def _follow(self, old: str, scene: Scene) -> str:
        """Carry results over to a moved or renamed slide, and return their stem."""
        places = self._index.places
        old_name = Path(places[old].found_as).name
        if old_name == scene.path.name:
            self._relocate(old, old, scene)
            return old
        new = self._new_stem(scene)
        try:
            self._relocate(old, new, scene)
        except FileInUseError:
            self._forget(old)
        else:
            places[new] = places.pop(old)
            self._say(f"{readable(old_name)} is now {scene.name}, and its results follow it.")
        return new

    def _relocate(self, old: str, new: str, scene: Scene) -> None:
        """Make the records and entries under one stem name the slide where it now is."""
        records = self._records(old)
        for kind, record in records.items():
            target = Target(self._folder, new, kind)
            if new != old:
                rename(record, Target(self._folder, old, kind), target)
            record.slide = readable(scene.path.absolute())
            if scene.revision and record.slide_stamp == stamp(scene.path) and new != old:
                record.revision = scene.revision  # only the name has changed
            record.save(target.record)
        for entry in self._entries(old):
            del self._index.results[entry.key]
            entry.stem, entry.name = new, scene.name
            if entry.picture:
                entry.picture = Target(self._folder, new, entry.kind).picture.name
            for row in entry.rows:
                row["file"] = readable(scene.path)
                if row.get("output"):
                    row["output"] = new + row["output"].removeprefix(old)
            self._index.results[entry.key] = entry

    def _entries(self, stem: str) -> list[Entry]:
        entries = (self._index.results.get(f"{stem}.{kind}") for kind in sorted(self._kinds))
        return [entry for entry in entries if entry]

    def _withdraw_other_analyses(self, stem: str, scene: Scene) -> None:
        """If the slide's content has changed, set aside the results that this run will not redo."""
        records = self._records(stem)
        records.pop(self._kind, None)
        if not records or not scene.revision:
            return
        if scene.problem and all(one.revision == scene.revision for one in records.values()):
            return  # it is unchanged, and only cannot be opened just now
        fingerprint = scene.fingerprint()
        for entry in self._entries(stem):
            if entry.kind in records and records[entry.kind].fingerprint != fingerprint:
                withdraw(Target(self._folder, stem, entry.kind), self._say)
                cause = "The slide has changed since this analysis. Run it again."
                self._index.results[entry.key] = entry.emptied(NOT_FINISHED, cause)
                self._say(f"{scene.name} has changed, so its {entry.kind} result {_SET_ASIDE}.")

    def _forget(self, stem: str) -> None:
        """Take a scene out of the tables, and set its files aside."""
        for entry in self._entries(stem):
            target = Target(self._folder, stem, entry.kind)
            if withdraw(target, self._say):
                self._say(f"{entry.name} is gone, so its {entry.kind} result {_SET_ASIDE}.")
            discard(target.checkpoint)
            del self._index.results[entry.key]
        del self._index.places[stem]


def _is_gone(path: str | Path) -> bool:
    """Whether nothing is at ``path``. A share that is down, or is not ours to read, may have it."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError:
        pass
    return False


def _same_file(one: str, other: str) -> bool:
    with suppress(OSError):
        return one == other or Path(one).samefile(other)
    return False
