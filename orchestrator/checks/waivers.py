"""`waive`: findings that the operator knows better than the catalog."""

from orchestrator.findings import Finding, did_you_mean, waived
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resources import catalog_file, catalog_folder


def known_codes() -> set[str]:
    return {
        code
        for path in (catalog_folder() / "codes").glob("*.yaml")
        for code in catalog_file(f"codes/{path.name}")
    }


def apply_waivers(loaded: LoadedProfile, findings: list[Finding]) -> list[Finding]:
    reasons = loaded.profile.waive
    # A waiver that matches nothing here may be meant for preflight.
    unused = reasons.keys() - {finding.code for finding in findings}
    unknown = []
    for code in sorted(unused - known_codes()) if unused else ():
        message = f"no finding has the code {code}"
        fix = did_you_mean(code, known_codes(), "Use the code that stands in a finding's brackets.")
        unknown.append(loaded.finding("unknown-waiver", ("waive", code), message, fix, "warning"))
    return waived(findings, reasons) + unknown
