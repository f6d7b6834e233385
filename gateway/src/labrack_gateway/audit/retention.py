"""Deleting the audit's old days."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta
from pathlib import Path

log = logging.getLogger(__name__)

SWEEP_SECONDS = 3600


async def keep_trimmed(folder: Path, keep_days: int) -> None:
    while keep_days:
        try:
            await asyncio.to_thread(trim, folder, keep_days)
        except OSError as error:
            log.error("Cannot delete old audit records: %s", error.strerror)
        await asyncio.sleep(SWEEP_SECONDS)


def trim(folder: Path, keep_days: int) -> None:
    """Delete each day's file whose last record is at least `keep_days` old."""
    first_kept = str(datetime.now(UTC).date() - timedelta(keep_days))
    for file in folder.glob("[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9].jsonl"):
        if file.stem < first_kept:
            file.unlink(missing_ok=True)  # Another replica may have been quicker.
