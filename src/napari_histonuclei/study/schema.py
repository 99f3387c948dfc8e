"""The tables of saved work. A new file is made as version 1 and migrated, like any old one."""

from __future__ import annotations

import json
import sqlite3
from pathlib import PureWindowsPath

from .marks import Kind

APPLICATION_ID = int.from_bytes(b"HNUC")

_VERSION_1 = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE marks (
    x REAL, y REAL, score REAL, kind INTEGER NOT NULL, label INTEGER NOT NULL, PRIMARY KEY (x, y)
) WITHOUT ROWID;
CREATE TABLE fields (wkb BLOB NOT NULL);
CREATE TABLE runs (method TEXT PRIMARY KEY, card TEXT, mpp REAL, tile_size INTEGER);
CREATE TABLE tiles (method TEXT, across INTEGER, down INTEGER, result BLOB);
CREATE UNIQUE INDEX tile ON tiles (method, across, down);
CREATE TABLE strokes (across INTEGER, down INTEGER, labels BLOB, PRIMARY KEY (across, down));
"""

_VERSION_2 = f"""
ALTER TABLE marks ADD COLUMN class_given INTEGER NOT NULL DEFAULT 0;
UPDATE marks SET class_given = 1 WHERE kind IN ({Kind.PLACED}, {Kind.CLASSIFIED});
ALTER TABLE runs ADD COLUMN threshold REAL;
ALTER TABLE runs ADD COLUMN asked BLOB;
ALTER TABLE runs ADD COLUMN provenance TEXT;
CREATE TABLE regions (id TEXT PRIMARY KEY, name TEXT, class TEXT, colour TEXT, wkb BLOB);
CREATE TABLE results (analysis TEXT PRIMARY KEY, json TEXT, searched BLOB, unread BLOB);
CREATE TABLE arrays (owner TEXT, name TEXT, content BLOB, PRIMARY KEY (owner, name));
CREATE TABLE tables (owner TEXT, name TEXT, parquet BLOB, PRIMARY KEY (owner, name));
CREATE TABLE digest (json TEXT)
"""


def _to_version_2(connection: sqlite3.Connection) -> None:
    """Add regions and results, and move each run's own settings into its row."""
    for statement in _VERSION_2.split(";"):
        connection.execute(statement)
    settings = {
        name: json.loads(text) for name, text in connection.execute("SELECT * FROM settings")
    }
    runs = connection.execute("SELECT method, card, mpp, tile_size FROM runs").fetchall()
    for method, card_json, mpp, tile_size in runs:
        card = json.loads(card_json)
        digest, is_detector, _ = method.partition(f" {mpp} {tile_size} ")
        provenance = {"analysis": "nuclei", "model": card["name"], "mpp": mpp}
        provenance["model_digest"] = digest if is_detector else ""
        threshold = settings.get("thresholds", {}).get(method, card["threshold"])
        asked = bytes.fromhex(settings.get("searched", {}).get(method, "")) or None
        connection.execute(
            "UPDATE runs SET threshold = ?, asked = ?, provenance = ? WHERE method = ?",
            (threshold, asked, json.dumps(provenance), method),
        )
    connection.execute("DELETE FROM settings WHERE name IN ('thresholds', 'searched', 'model')")
    if model := settings.get("model"):
        # Models are now known by name. This kind of path splits at either kind of slash.
        name = PureWindowsPath(model).name.removesuffix(".safetensors")
        chosen = json.dumps({"nuclei": {"model": name}})
        connection.execute("INSERT INTO settings VALUES ('analyses', ?)", [chosen])


#: Each takes a file from the version before it, starting from version 1.
_MIGRATIONS = (_to_version_2,)
FORMAT_VERSION = 1 + len(_MIGRATIONS)


def create(connection: sqlite3.Connection) -> None:
    """Fill a new file, which is not yet in its place."""
    connection.executescript(f"PRAGMA synchronous = OFF; {_VERSION_1}")
    migrate(connection)


def migrate(connection: sqlite3.Connection) -> None:
    """Bring a file up to this version, in one transaction."""
    [(version,)] = connection.execute("PRAGMA user_version")
    if version < FORMAT_VERSION:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            for migration in _MIGRATIONS[version - 1 :]:
                migration(connection)
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
