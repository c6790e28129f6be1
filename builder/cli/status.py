import argparse

from builder.cli import console
from builder.store import reports
from builder.store.results import Store


def main(arguments: argparse.Namespace) -> int:
    store = Store(console.settings(arguments).data_dir)
    status = reports.overview(store) | reports.failures(store)
    if arguments.json:
        console.dump(status | {"index": str(store.root / "index")})
        return 0

    def counts(values: dict[str, int]) -> str:
        return ", ".join(f"{count} {key}" for key, count in values.items() if count) or "none"

    console.say(f"Wheels:  {status['wheels']} in {store.root / 'index'}")
    console.say(f"Results: {counts(status['results'])}")
    console.say(f"Queued:  {counts(status['queue'])}")
    if status["paused"]:
        console.say(f"Paused:  {status['paused']}")
    sections: dict[str, list[tuple[object, ...]]] = {
        "Queue": [
            (f"{j['name']} {j['version']}", j["target"], j["state"], j["worker"])
            for j in status["jobs"][:10]
        ],
        "Workers": [
            (w["name"], ",".join(w["targets"]), ", ".join(w["jobs"]) or "idle")
            for w in status["workers"]
        ],
        "Recent builds": [
            (f"{b['name']} {b['version']}", b["target"], b["status"], b["cause"])
            for b in status["recent"][:10]
        ],
        "Failures by cause": [
            (f["count"], f"{f['status']}/{f['cause']}", ", ".join(f["releases"][:3]))
            for f in status["failures"]
        ],
        "Missing things that block most builds": [
            (b["count"], b["subject"], b["cause"]) for b in status["blockers"]
        ],
    }
    for title, rows in sections.items():
        if rows:
            console.say(f"\n{title}")
            console.table(rows, "  ")
    return 0
