"""`aftercrash list`."""

from aftercrash.project import catalog, settings


def list_scenarios() -> int:
    sources = [*catalog.own(settings.load()), *catalog.bundled()]
    width = max(len(source.name) for source in sources)
    for source in sources:
        scenario = catalog.load(source)
        target = scenario.adapter.target
        pinned = f"{target.name} {target.pin} · " if target and target.pin else ""
        print(f"{source.name:{width}}  {scenario.about}")
        print(f"{'':{width}}  {pinned}{', '.join(scenario.backends)} · {', '.join(scenario.faults)}")
    return 0
