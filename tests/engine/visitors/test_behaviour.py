import random

from stream_som.logs.parser import Block
from tests.engine.visitors.harness import Gate, address
from tests.support import BROWSER, as_bytes, line, skips


def test_repeats_collapse_for_thirty_minutes():
    others = [line(f"/p{n}x", at=10 + 7 * n) for n in range(200)]
    lines = [
        line("/a/"),
        *others,
        line("/a/index.html?x", at=1799),
        line("/a", at=1799, client="203.0.113.10"),
        line("/a", at=1800),
    ]
    assert skips(lines)[-3:] == ["repeat", None, None]


def test_a_scanner_is_dropped_but_a_reader_with_broken_links_is_not():
    scanner = [line(path, status=404) for path in ("/.env", "/wp-login.php", "/.git/config")]
    assert skips([*scanner, line("/")])[-1] == "scanner"
    assert skips([*scanner, line("/")], {"bots.scanner_misses": 0})[-1] is None
    reader = [line(f"/p{n}x", at=n * 9, status=(200, 404)[n % 2]) for n in range(200)]
    images = [line(f"/{n}.png", status=404) for n in range(50)]
    assert set(skips([*images, *reader])) == {None, "status"}


def test_a_poller_is_dropped_but_a_regular_reader_is_not():
    assert skips([line("/status", at=3600 * n) for n in range(30)])[7:] == ["poller"] * 23
    chance = random.Random(0)
    assert set(
        skips([line("/news", at=86_400 * n + chance.randrange(1200)) for n in range(25)])
    ) == {None}


def test_a_crawler_is_dropped_but_a_keen_reader_is_not():
    assert skips([line(f"/p{n}x", at=n // 10) for n in range(2000)]).count("crawler") > 1800
    assert set(skips([line(f"/p{n}x", at=2 * n) for n in range(2000)])) == {None}


def test_letter_case_and_language_make_no_new_page():
    assert skips([line("/News/A"), line("/de/news/a", at=60)]) == [None, "repeat"]


def test_calls_that_are_turned_away_make_no_scanner():
    lines = []
    for n in range(30):
        lines += [
            line(f"/p{n}", at=60 * n),
            line("/me", at=60 * n, status=401),
            line("/inbox", at=60 * n, status=403),
        ]
    assert Gate().read(lines)[::3] == [None] * 30


def test_the_name_in_a_refused_request_is_no_id():
    gate = Gate()
    tries = [
        line(f"/p{n}", user="alice", status=(401, 404)[n % 2], client="192.0.2.1")
        for n in range(30)
    ]
    (judged,) = gate.front.read(Block(as_bytes(tries)))
    assert not any(b"alice" in column.lines() for column in judged.views.columns)
    after = [line(user="alice"), line(user="bob", client="192.0.2.1")]
    assert gate.read(tries + after)[-2:] == [None, "scanner"]


def test_one_address_is_one_person_whatever_its_agents():
    gate = Gate()
    gate.read([line(agent=f"{BROWSER}.{n}") for n in range(5)])
    assert len({row["key"] for row in gate.passed}) == 5
    assert len({row["person"] for row in gate.passed}) == 1
    gate.read(
        [line(client=address(n)) for n in range(5)]
        + [line(user=f"u{n}", agent=f"{BROWSER}x{n}") for n in range(5)]
    )
    assert len({row["person"] for row in gate.passed}) == 11


def importance_of_walks(pace):
    """Forty visitors walk one menu, each among three who only start on it. Each walk's weight."""
    gate, chance, weights = Gate(), random.Random(0), []
    for walker in range(40):
        gaps = [pace(chance) for _ in range(20)]
        start, first = walker * 9000, len(gate.passed)
        gate.read(
            [
                line(
                    f"/menu/{k}",
                    at=start + sum(gaps[:k]),
                    user=f"w{walker}",
                    client=address(walker),
                )
                for k in range(20)
            ]
        )
        weights.append(sum(row["importance"] for row in gate.passed[first:]))
        for reader in range(100 + 3 * walker, 103 + 3 * walker):
            gate.read(
                [
                    line(path, at=start + at, client=address(reader))
                    for at, path in [(0, "/menu/0"), (30, "/a")]
                ]
            )
            assert [row["importance"] for row in gate.passed[-2:]] == [1, 1]
    return weights


def test_a_fleet_does_not_shape_the_model_but_readers_of_a_series_do():
    assert importance_of_walks(lambda chance: chance.randint(9, 12))[10:] == [1] * 30
    assert min(importance_of_walks(lambda chance: chance.randint(20, 400))) > 10
