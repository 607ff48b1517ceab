import json
import os
import resource
import signal
import subprocess
import sys

import jsonschema
import pytest

from stream_som import Segmenter, __version__
from stream_som.output.report.table import comparison_text
from tests.logs.samples import FORMATS, Visit
from tests.support import (
    COMMAND,
    ROOT,
    eventually,
    json_lines,
    line,
    refusal,
    run,
    set_options,
    site_lines,
    write_log,
)

OUTPUTS = {"assignments.jsonl", "summary.json", "segments.csv", "snapshot.som", "report.html"}


@pytest.fixture(scope="module")
def lines():
    return site_lines(20_000)


@pytest.fixture
def log(tmp_path, lines):
    return write_log(tmp_path / "access.log", lines)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_replay_writes_what_the_library_gives(log, lines, tmp_path):
    out = tmp_path / "out"
    assert "/football" in run("replay", log, "--out", out).stdout
    assert set(contents(out)) == OUTPUTS
    rows, summary = (
        json_lines((out / "assignments.jsonl").read_text()),
        json.loads((out / "summary.json").read_text()),
    )
    assert rows == Segmenter().process(lines)
    jsonschema.validate(rows[0], json.loads((ROOT / "docs/schemas/assignment.json").read_text()))
    assert (
        summary["lines"] == len(lines) == summary["page_views"] + sum(summary["skipped"].values())
    )
    assert summary["top_paths"]["kept"][0]["path"] == "/"
    assert summary["top_paths"]["machine_path"] == [
        {"path": "/api/ping", "lines": summary["skipped"]["machine_path"]}
    ]
    reasons = [row["skipped"] for row in json_lines(run("parse", log).stdout)]
    assert (len(reasons), reasons.count(None)) == (len(lines), summary["page_views"])
    shown = run("report", out / "snapshot.som", "--out", tmp_path / "map.html").stdout
    assert all(segment["name"] in shown for segment in summary["segments"])
    assert "<svg" in (tmp_path / "map.html").read_text()


def test_settings_that_did_nothing_are_reported(log):
    idle = {"identity.cookie": "uid", "goals.sale": "/nowhere", "segments.labels./golf": "Golf"}
    warnings = run("replay", log, *set_options(idle)).stderr
    assert all(word in warnings for word in ("identity.cookie", "'sale'", "'/golf'"))
    working = {"goals.sale": "/checkout", "segments.labels./football": "Sport"}
    assert "warning" not in run("replay", log, *set_options(working)).stderr


def test_an_ascii_locale_changes_nothing():
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    text = "\n".join(site_lines(3000, pages_only=True)).replace("/football/", "/caf%C3%A9/")
    plain = run("replay", "-", input=text).stdout
    assert "/café" in plain
    assert run("replay", "-", input=text, env=os.environ | locale).stdout == plain


def test_json_that_spans_lines_is_refused_by_name():
    text = json.dumps([{"user_id": 1, "page": "/a", "timestamp": 1_800_000_000}], indent=2)
    assert "one object or array on each line" in refusal("replay", "-", input=text)


def test_a_thin_replay_is_provisional_and_continues_exactly(lines, tmp_path):
    out = tmp_path / "out"
    first = run("replay", "-", "--out", out, "--set", "map.rows=7", input="\n".join(lines[:900]))
    assert "the data are thin" in first.stderr
    assert {row["provisional"] for row in json_lines((out / "assignments.jsonl").read_text())} == {
        True
    }
    run(
        "replay",
        "-",
        "--from",
        out / "snapshot.som",
        "--out",
        out,
        "--no-report",
        input="\n".join(lines[900:]),
    )
    assert json_lines((out / "assignments.jsonl").read_text()) == Segmenter(
        {"map.rows": 7}
    ).process(lines)
    assert set(contents(out)) == OUTPUTS - {"report.html"}


def test_compare_ranks_and_agrees_with_replay(log, tmp_path):
    varied = ["--vary", "segments.max=3,15", "--vary", "pages.exclude=[],[/wine,/cars]"]
    results = json.loads(run("compare", log, *varied, "--json").stdout)
    assert [result["settings"]["segments.max"] for result in results] == ["15", "15", "3", "3"]
    run("replay", log, "--out", tmp_path)
    plain = next(
        result
        for result in results
        if result["settings"] == {"segments.max": "15", "pages.exclude": "[]"}
    )
    assert [result["within_noise"] for result in results] == [True, True, False, False]
    assert comparison_text(results, "segments").count("*") == 3
    assert plain["cells"] == json.loads((tmp_path / "summary.json").read_text())["scores"]["cells"]


def test_the_demo_log_is_what_its_readme_says(tmp_path):
    (command,) = [
        text.split()
        for text in (ROOT / "replay_logs/README.md").read_text().splitlines()
        if "stream-som generate" in text
    ]
    (tmp_path / "replay_logs").mkdir()
    run(*command[1:], "--truth", "truth.csv", cwd=tmp_path)
    ours, kept = (
        subprocess.check_output(
            [
                sys.executable,
                "-c",
                "import lzma,sys; sys.stdout.buffer.write(lzma.open(sys.argv[1]).read())",
                root / command[-1],
            ]
        )
        for root in (tmp_path, ROOT)
    )
    assert ours == kept
    assert (ROOT / command[-1]).stat().st_size <= 2_000_000
    assert ",gardening" in (tmp_path / "truth.csv").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["replay", "missing.log"], "missing.log: no such file"),
        (["replay", "empty.log"], "no readable line: the input is empty"),
        (["replay", "junk.log"], "line 1 fails at column 34"),
        (["replay", "w3c.log"], 'set logs.format to "#Fields'),
        (["replay", "wide.log"], "save the log as UTF-8"),
        (["replay", "a.log", "--from", "junk.log"], "not a stream-som snapshot"),
        (["replay", "a.log", "--out", "a.log"], "cannot use a.log as a folder"),
        (["replay", "a.log", "--frozen"], "needs --from"),
        (["replay", "a.log", "--set", "map.row=3"], "did you mean 'map.rows'"),
        (["replay", "a.log", "--set", "map.rows=many"], "map.rows = 'many'"),
        (["replay", "a.log", "--set", "map.rows=100000"], "limit of 4,096 cells"),
        (
            ["replay", "a.log", "--set", "map.lattice=hex"],
            "not one of ('rectangular', 'hexagonal')",
        ),
        (["replay", "a.log", "--config", "junk.log"], "not valid TOML"),
        (["replay", "a.log", "--outt", "x"], "--out"),
        (["compare", "a.log", "--vary", "map.seed=1,2"], "too thin"),
        (["serve"], "--bootstrap-servers"),
        (["serve", "--follow", "a.log"], "--state DIR"),
        (["replya"], "No such command"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, cause):
    write_log(tmp_path / "a.log", [line()])
    write_log(tmp_path / "empty.log", [])
    write_log(tmp_path / "junk.log", ["203.0.113.9 - - [01/Smarch/2026] hush"])
    write_log(tmp_path / "w3c.log", [FORMATS["iis"](Visit())])
    (tmp_path / "wide.log").write_text(line(), encoding="utf-16")
    message = refusal(*arguments, cwd=tmp_path)
    assert cause in message
    assert "203.0" not in message


def test_settings_come_from_the_file_then_variables_then_flags(log, tmp_path):
    (tmp_path / "s.toml").write_text("\ufeff[map]\r\nrows = 3\r\ncols = 3\r\nseed = 3\r\n")
    variables = {
        "STREAM_SOM_MAP_COLS": "4",
        "STREAM_SOM_MAP_SEED": "4",
        "STREAM_SOM_SERVICE_HOST": "10.0.0.1",
        "STREAM_SOM_PORT": "tcp://x",
    }
    run(
        "replay",
        log,
        "--no-report",
        "--out",
        tmp_path,
        "--config",
        tmp_path / "s.toml",
        "--set",
        "map.seed=5",
        env=os.environ | variables,
    )
    chosen = Segmenter.load(tmp_path / "snapshot.som").engine.settings.map
    assert (chosen.rows, chosen.cols, chosen.seed) == (3, 4, 5)


def test_the_key_is_made_once_and_kept_private(tmp_path):
    environment = os.environ | {"STREAM_SOM_SECRET": "", "XDG_STATE_HOME": str(tmp_path)}
    first, second = (run("parse", "-", input=line(), env=environment).stdout for _ in range(2))
    assert first == second != run("parse", "-", input=line()).stdout
    assert (tmp_path / "stream-som/secret").stat().st_mode & 0o077 == 0
    kafka = ["--bootstrap-servers", "127.0.0.1:1", "--input-topic", "a", "--output-topic", "b"]
    assert "set STREAM_SOM_SECRET" in refusal("serve", *kafka, env=environment)


def test_a_failed_run_leaves_the_earlier_output_whole(log, tmp_path):
    out = tmp_path / "out"
    run("replay", log, "--out", out, "--no-report")
    before = contents(out)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "too large" in refusal(
        "replay", log, "--out", out, "--set", "map.seed=1", status=1, preexec_fn=fill_the_disk
    )
    for number in (signal.SIGINT, signal.SIGTERM):
        command = [*COMMAND, "replay", "-", "--out", out]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            eventually(lambda: len(contents(out)) > len(before) + 4)
            process.send_signal(number)
            assert (process.wait(), process.stderr.read()) == (-number, b"")
    assert contents(out) == before


def test_a_closed_pipe_ends_it_quietly():
    with subprocess.Popen(
        [*COMMAND, "generate"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (-signal.SIGPIPE, b"")


def test_help_and_version_load_nothing_heavy():
    assert run("--version").stdout == f"stream-som {__version__}\n"
    done = run("serve", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "click" in done.stderr
    assert not any(name in done.stderr for name in ("polars", "numba", "numpy"))


@pytest.mark.parametrize(("client", "shown"), [("203.0.113.9", False), ("203.0.113.{}", True)])
def test_top_paths_count_the_clients_behind_proxies(tmp_path, client, shown):
    lines = [f'{line("/rare/page", client=f"172.70.1.{n}")} "{client.format(n)}"' for n in range(9)]
    run("replay", write_log(tmp_path / "a.log", lines), "--no-report", "--out", tmp_path)
    assert ("/rare/page" in (tmp_path / "summary.json").read_text()) == shown
