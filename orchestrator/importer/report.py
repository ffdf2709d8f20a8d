"""What an import has to say. No message quotes a value from the input: any of them may be a secret."""

from typing import NoReturn

from orchestrator.findings import Finding, Refusal, Severity

KEEP_DEVICES = "To keep to certain ones, list them as `devices` of each entry in `nodes`."


class ImportReport:
    def __init__(self, file: str) -> None:
        self.file = file
        self._findings: dict[Finding, None] = {}

    @property
    def findings(self) -> list[Finding]:
        return sorted(self._findings, key=lambda finding: finding.line or 0)

    def add(self, code: str, line: int | None, message: str, fix: str, severity: Severity) -> None:
        self._findings[Finding(code, message, fix, severity, self.file, line)] = None

    def left_out(self, line: int | None, message: str, fix: str) -> None:
        self.add("not-imported", line, message, fix, "warning")

    def assumed(self, line: int | None, message: str, fix: str) -> None:
        self.add("import-assumption", line, message, fix, "warning")

    def replaced(self, line: int | None, message: str, fix: str) -> None:
        """Note something that m3deploy does in its own way."""
        self.add("import-replaced", line, message, fix, "note")

    def refuse(self, code: str, line: int | None, message: str, fix: str) -> NoReturn:
        raise Refusal(Finding(code, message, fix, file=self.file, line=line))
