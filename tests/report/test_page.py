import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from xml.etree import ElementTree

import pytest

from tests.helpers import pack_row, read_rows, write_rows
from tests.report.scripted_runs import scripted_run

HOSTILE = "<script>document.title='owned'</script><img src=x> $\\frac$ \x1b[31m"
PROBE = """<iframe src="%s" width="%d" onload="
  const page = this.contentDocument, root = page.documentElement;
  page.querySelectorAll('details').forEach(each => each.open = true);
  document.body.textContent = JSON.stringify({
    title: page.title, text: page.body.innerText, spill: root.scrollWidth - root.clientWidth,
    drawn: [...page.images].map(image => image.naturalWidth > 0)})"></iframe>"""


def report(cli, run):
    assert cli("report", run).code == 0
    return (run / "report.html").read_text()


def pictures(page):
    return [b64decode(each).decode() for each in re.findall(r"svg\+xml;base64,([^\"]+)", page)]


def seen_in_chromium(page, width, profile):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    assert not re.search(r"https?://", page.read_text())
    (probe := page.with_name("probe.html")).write_text(PROBE % (page.name, width))
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={profile}"]
    flags += ["--allow-file-access-from-files", "--dump-dom", *["--no-sandbox"] * (os.geteuid() == 0)]
    dom = subprocess.run([chromium, *flags, probe.as_uri()], capture_output=True, timeout=90)
    return json.loads(re.search(rb"<body>(.*)</body>", dom.stdout, re.DOTALL)[1])


@pytest.mark.parametrize("width", [1200, 380])
def test_it_opens_in_chromium_with_every_picture_and_a_models_text_as_text(cli, finished, tmp_path, width):
    rows = read_rows(finished / "phase4/transcripts.jsonl")
    rows[0]["messages"][-1]["content"] = rows[0]["replies"][-1] = HOSTILE + "x" * 500
    write_rows(finished / "phase4/transcripts.jsonl", rows)
    drawn = len(pictures(report(cli, finished)))
    seen = seen_in_chromium(finished / "report.html", width, tmp_path / "profile")
    assert (seen["title"], seen["spill"], seen["drawn"]) == ("run · dispatchlab", 0, [True] * drawn)
    assert drawn > 3 and "&lt;script&gt;document.title" in seen["text"]
    assert "Missing" not in seen["text"]


def test_a_comparison_fits_a_phone(cli, tmp_path):
    a = scripted_run(tmp_path / "a", "idle", "naive")
    b = scripted_run(tmp_path / "b", "idle", "reference", settings=[f"system_prompt={'x' * 300}"])
    assert cli("report", a, b).code == 0
    seen = seen_in_chromium(b / "comparison.html", 380, tmp_path / "profile")
    assert (seen["spill"], seen["drawn"]) == (0, [True, True])


def test_only_the_baselines_and_curves_that_say_something_are_drawn(cli, tmp_path):
    settings = ["warmstart.teacher=naive", "val=[{env: shipment, tier: medium}]"]
    run = scripted_run(tmp_path / "run", "idle", "naive", "naive", settings=settings)
    page = report(cli, run)
    legend = re.findall(r">([^<]+) \d\.\d\d<", pictures(page)[0])
    assert legend == ["solver", "teacher (naive)", "first_fit"]
    assert 'alt="routing by step"' in page and 'alt="structure by step"' not in page
    assert "structure (1.00)" in page


def test_a_trained_run_has_its_times_and_hardware(cli, finished):
    page = report(cli, finished)
    assert re.search(r"<th>warmstart<td>3<td>\d+ s<td>\d+ s", page)
    assert re.search(r"cores, in fp32; dispatchlab [\d.]+, torch \d", page) and "not recorded" not in page


def test_an_unfinished_or_damaged_run_says_what_is_missing(cli, finished):
    shutil.rmtree(finished / "phase4")
    shutil.rmtree(finished / "phase2/adapter")
    for name in ("phase3/result.json", "base/shipment-tasks.jsonl"):
        (finished / name).unlink()
    with (finished / "phase3/metrics.jsonl").open("a") as file:
        file.write('{"step": 3, "sco')
    (finished / "phase1/result.json").write_text("{")
    missing = report(cli, finished).partition('id="missing"')[2].partition("</section>")[0]
    assert missing.count("<li>") == 4
    for note in (
        "phase4 has not been run",
        "phase3 is unfinished after 2",
        "phase1/result.json",
        "tasks.jsonl",
    ):
        assert note in missing


def test_a_long_run_gives_a_small_page(cli, finished):
    for stage in finished.glob("phase*"):
        row = read_rows(stage / "metrics.jsonl")[0]
        write_rows(stage / "metrics.jsonl", [row | {"step": n, "score": n % 7 / 7} for n in range(2500)])
    assert len(report(cli, finished)) < 10**6


def test_a_users_names_stay_text_in_the_drawings(train, cli, run, tmp_path):
    rows = [
        json.loads(json.dumps(pack_row(f"{HOSTILE}{n}")).replace('"A"', r'"<b>$\\frac$"')) for n in range(3)
    ]
    train("--curriculum", "pack_route", "--tasks", write_rows(tmp_path / "days.jsonl", rows), "--phase", 1)
    (tmp_path / "days.jsonl").unlink()
    page = report(cli, run)
    assert "<script" not in page and "\x1b" not in page
    assert "<b>$\\frac$" in "".join(
        text for each in pictures(page) for text in ElementTree.fromstring(each).itertext()
    )


def test_a_folder_that_is_no_run_is_refused(cli, tmp_path):
    assert cli("report", tmp_path).code == 2
    assert list(tmp_path.iterdir()) == []


def test_emptied_files_are_named_and_never_read_as_no_penalties(cli, finished):
    for path in finished.glob("*/metrics.jsonl"):
        path.write_text("")
    (finished / "phase4/transcripts.jsonl").write_text("")
    page = report(cli, finished)
    assert "Training: none fired" not in page
    for note in (
        "phase2 has metrics for only 0 of 2",
        "phase4 has transcripts of only 0",
    ):
        assert note in page
