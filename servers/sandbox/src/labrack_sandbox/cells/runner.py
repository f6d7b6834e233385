"""Running a cell's code, and making its reply."""

from contextlib import aclosing
from functools import partial

from labrack_sandbox.cells.diagnosis import diagnose, outdated_imports
from labrack_sandbox.cells.pool import InterpreterPool
from labrack_sandbox.cells.table_reads import TableReads
from labrack_sandbox.cells.tool_bridge import GatewayHttp, ToolBridge
from labrack_shared import Call, InvalidInput
from labrack_shared.boxes.interpreter import CodeRun
from labrack_shared.boxes.launch import CodeLanguage
from labrack_shared.boxes.output import PrintedText
from labrack_shared.boxes.replies import (
    checked_code,
    checked_command,
    copy_to_log,
    read_only_advice,
    reply_of,
)
from labrack_shared.protocol.jobs import Json


class CellRunner:
    def __init__(self, pool: InterpreterPool, gateway: GatewayHttp) -> None:
        self.pool, self._gateway = pool, gateway

    async def run(
        self, call: Call, language: CodeLanguage, code: str, seconds: float | None
    ) -> Json:
        limits = call.settings.sandbox
        code = checked_command(code) if language == "bash" else checked_code(code)
        longest = limits.max_timeout_seconds
        if seconds is not None and not 0 < seconds <= longest:
            raise InvalidInput(f"timeout_seconds is above 0 and at most {longest:g}.")
        seconds = seconds or limits.timeout_seconds
        tables = TableReads(call)
        call_tool = ToolBridge(self._gateway, call, language, tables).handle
        async with aclosing(tables), self.pool.lease(call, language) as lease:
            interpreter, log = lease.interpreter, partial(copy_to_log, call)
            run = CodeRun(PrintedText(0))
            try:
                with call.pausing(interpreter):
                    run = await interpreter.run(code, seconds, call.step, log, call_tool, language)
                if over_quota := await self.pool.enforce_quota(call):
                    run.stop(over_quota)
            finally:  # A cancel can come just as the code ends, and its files must be recorded.
                variables_kept = interpreter.end_reason is None
                reply = await reply_of(call, interpreter, run)
        log(run)  # The call can become a job while its files are recorded.
        notes = reply.pop("notes") + tables.notes
        if language == "python":
            notes += outdated_imports(interpreter)
        if lease.previous_end:
            why = lease.previous_end.message
            notes.append(f"The last interpreter has ended, and its variables are gone. {why}")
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
            error = diagnose(code, code_error, call.settings)
            if error.next_step == error.default_next_step:
                error.next_step = read_only_advice(call, run) or error.next_step
            error.details = details
            raise error
        return reply
