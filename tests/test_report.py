import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from xml.etree import ElementTree

import pytest

from tests.helpers import pack_row, read_rows, write_rows

HOSTILE = "<script>document.title='owned'</script><img src=x> $\\frac$ \x1b[31m"
PROBE = """<iframe src="report.html" width="%d" onload="
  const page = this.contentDocument, root = page.documentElement;
  document.body.textContent = JSON.stringify({
    title: page.title, text: page.body.innerText, spill: root.scrollWidth - root.clientWidth,
    drawn: [...page.images].map(image => image.naturalWidth > 0)})"></iframe>"""


def report(cli, run):
    assert cli("report", run).code == 0
    return (run / "report.html").read_text()


def pictures(page):
    return [b64decode(each).decode() for each in re.findall(r"svg\+xml;base64,([^\"]+)", page)]


@pytest.mark.parametrize("width", [1200, 380])
def test_it_opens_in_chromium_with_every_picture_and_a_models_text_as_text(cli, finished, tmp_path, width):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    rows = read_rows(finished / "phase4/transcripts.jsonl")
    rows[0]["messages"][-1]["content"] = HOSTILE + "x" * 500
    write_rows(finished / "phase4/transcripts.jsonl", rows)
    assert not re.search(r"https?://", report(cli, finished))
    (finished / "probe.html").write_text(PROBE % width)
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--allow-file-access-from-files", "--dump-dom", *["--no-sandbox"] * (os.geteuid() == 0)]
    dom = subprocess.run(
        [chromium, *flags, (finished / "probe.html").as_uri()], capture_output=True, timeout=90
    )
    seen = json.loads(re.search(rb"<body>(.*)</body>", dom.stdout, re.DOTALL)[1])
    assert (seen["title"], seen["spill"], seen["drawn"]) == ("run · dispatchlab", 0, [True] * 11)
    assert "&lt;script&gt;document.title" in seen["text"]
    assert "Missing" not in seen["text"]


def test_scores_stand_beside_the_baselines_and_the_reference(cli, finished):
    scores = pictures(report(cli, finished))[0]
    assert all(f">{name}<" in scores for name in ("base", "phase4", "idle", "random", "reference", "1.00"))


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
    assert "<b>$\\frac$" in "".join(ElementTree.fromstring(pictures(page)[-1]).itertext())


def test_a_folder_that_is_no_run_is_refused(cli, tmp_path):
    assert cli("report", tmp_path).code == 2
    assert list(tmp_path.iterdir()) == []


def test_emptied_files_are_named_and_never_read_as_no_penalties(cli, finished):
    for path in finished.glob("*/metrics.jsonl"):
        path.write_text("")
    (finished / "phase4/transcripts.jsonl").write_text("")
    page = report(cli, finished)
    for note in (
        "Training: no data",
        "phase2 has metrics for only 0 of 2",
        "phase4 has transcripts of only 0",
    ):
        assert note in page
