"""The MITRE ATT&CK techniques that alerts cite, as Elastic Common Schema's `threat` fields."""

from typing import Any, NamedTuple


class Tactic(NamedTuple):
    id: str
    name: str


class Technique(NamedTuple):
    id: str
    name: str
    tactic: Tactic

    def fields(self) -> dict[str, Any]:
        return {
            "framework": "MITRE ATT&CK",
            "tactic": _entry("tactics", *self.tactic),
            "technique": _entry("techniques", self.id, self.name),
        }


_DISCOVERY = Tactic("TA0007", "Discovery")
ACTIVE_SCANNING = Technique("T1595", "Active Scanning", Tactic("TA0043", "Reconnaissance"))
SERVICE_DISCOVERY = Technique("T1046", "Network Service Discovery", _DISCOVERY)
SYSTEM_DISCOVERY = Technique("T1018", "Remote System Discovery", _DISCOVERY)
DENIAL_OF_SERVICE = Technique("T1498", "Network Denial of Service", Tactic("TA0040", "Impact"))
BRUTE_FORCE = Technique("T1110", "Brute Force", Tactic("TA0006", "Credential Access"))
COMMAND_CHANNEL = Technique("T1071", "Application Layer Protocol", Tactic("TA0011", "Command and Control"))
EXFILTRATION_CHANNEL = Technique("T1048", "Exfiltration Over Alternative Protocol", Tactic("TA0010", "Exfiltration"))


def _entry(kind: str, code: str, name: str) -> dict[str, list[str]]:
    return {"id": [code], "name": [name], "reference": [f"https://attack.mitre.org/{kind}/{code}/"]}
