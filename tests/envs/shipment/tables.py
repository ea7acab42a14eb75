"""The example's two tables, and ways to change them."""

import csv
from pathlib import Path

ROOT = Path(__file__).parents[3]
SHIPMENTS, ROUTES = (ROOT / "examples/crisis" / name for name in ("shipments.csv", "routes.csv"))
NOW = "2026-12-29 09:00"
INSULIN, TVS, SNACKS = "CN-884121", "CN-884122", "CN-884130"
EXPRESSWAY = "Mumbai-Pune Expressway"


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def changed(folder, table, changes):
    """A copy of the table, with other cells in the rows of these ids."""
    return write(folder / table.name, [row | changes.get(row["id"], {}) for row in rows_of(table)])


def flags_for(shipments=SHIPMENTS, routes=ROUTES):
    return ["--shipments", shipments, "--routes", routes, "--now", NOW]


def busy_day(folder, lanes, shipments, room):
    """Every lane has a closed road and two detours. The later a shipment's row, the more it is worth."""
    routes = [
        {"id": f"{road} {lane}", "origin": "Depot", "destination": f"Town {lane}", "hours": hours}
        | {"state": state, "room": room, "cause": "bridge collapse" if state == "closed" else ""}
        for lane in range(lanes)
        for road, hours, state in (("Main", 3, "closed"), ("Ring", 4, "clear"), ("Hill", 5, "light"))
    ]
    loads = [
        {"id": f"CN-{number:04}", "value": 1000 * number, "route": f"Main {number % lanes}"}
        | {"promised_by": "2026-12-29 15:00", "eta": "2026-12-29 20:00"}
        for number in range(shipments)
    ]
    return write(folder / "shipments.csv", loads), write(folder / "routes.csv", routes)
