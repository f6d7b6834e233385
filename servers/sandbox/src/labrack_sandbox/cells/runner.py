"""Running a cell's code, and making its reply."""

from collections.abc import Callable
from contextlib import aclosing

from labrack_sandbox.cells.diagnosis import diagnose
from labrack_sandbox.cells.pool import InterpreterPool
from labrack_sandbox.cells.table_reads import ReadSlots, TableReads
from labrack_sandbox.cells.tool_bridge import GatewayHttp, ToolBridge
from labrack_shared import Call, InvalidInput, LimitExceeded
from labrack_shared.boxes.interpreter import CodeRun
from labrack_shared.boxes.launch import Language
from labrack_shared.boxes.written_files import report_files
from labrack_shared.protocol.jobs import Json

MAX_CODE_CHARACTERS = 1_000_000


class CellRunner:
    def __init__(self, pool: InterpreterPool, gateway: GatewayHttp) -> None:
        self.pool, self._gateway = pool, gateway
        self._read_slots = ReadSlots()

    async def run(self, call: Call, language: Language, code: str, seconds: float | None) -> Json:
        limits = call.settings.sandbox
        _check_arguments(code, seconds, limits.max_timeout_seconds)
        code, seconds = code.removeprefix("\ufeff"), seconds or limits.timeout_seconds
        tables = TableReads(call, self._read_slots)
        call_tool = ToolBridge(self._gateway, call, language, tables).handle
        async with aclosing(tables), self.pool.lease(call, language) as lease:
            log, run = _job_logger(call), CodeRun()
            try:
                run = await lease.interpreter.run(code, seconds, call.step, log, call_tool)
                if over_quota := await self.pool.enforce_quota(call):
                    run.stop(over_quota)
            finally:  # A cancel can come just as the code ends, and its files must be recorded.
                variables_kept = lease.interpreter.end_reason is None
                written, notes = await report_files(call, lease.interpreter, run)
        notes += tables.notes
        if lease.previous_end:
            why = lease.previous_end.message
            notes.append(f"The last interpreter has ended, and its variables are gone. {why}")
        if run.done and run.done.hit_process_limit:
            notes.append(
                f"The limit of {limits.max_processes} processes and threads was reached, so the "
                "processes that the code had started were killed."
            )
        reply: Json = {
            "stdout": run.text("stdout"),
            "stderr": run.text("stderr"),
            "value": run.done.value if run.done else None,
            "files": written,
        }
        if lease.is_new:
            reply["new_interpreter"] = True
        if notes:
            reply["notes"] = notes
        code_error = run.done.error if run.done else None
        if code_error:
            reply["traceback"] = code_error.traceback
        details = reply | {"variables_kept": variables_kept}
        if error := run.stop_reason:
            state = "variables are kept" if variables_kept else "interpreter's variables are gone"
            raise type(error)(f"{error.message} The {state}.", error.next_step, details=details)
        if code_error:
            error = diagnose(code_error, limits)
            error.details = details
            raise error
        return reply


def _check_arguments(code: str, seconds: float | None, longest: float) -> None:
    if len(code) > MAX_CODE_CHARACTERS:
        raise LimitExceeded(
            f"The code has more than {MAX_CODE_CHARACTERS:,} characters.",
            "Put data in a file, and read it from the code.",
        )
    if "\0" in code:
        raise InvalidInput("The code holds a NUL character.")
    if seconds is not None and not 0 < seconds <= longest:
        raise InvalidInput(f"timeout_seconds is above 0 and at most {longest:g}.")


def _job_logger(call: Call) -> Callable[[CodeRun], None]:
    """Copies output to the job's log, from its beginning, once the call has become a job."""
    logged = 0

    def log(run: CodeRun) -> None:
        nonlocal logged
        if call.job and logged < len(run.output):
            call.log("".join(piece.text for piece in run.output[logged:]))
            logged = len(run.output)

    return log
