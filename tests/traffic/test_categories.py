import json

import pytest

from stream_som import Segmenter, UserError
from stream_som.logs.parser import Block
from tests.support import START, as_bytes, line, skips


def front_with(tmp_path, text, **settings):
    (tmp_path / "c.csv").write_bytes(text.encode())
    return Segmenter({"sections.categories": str(tmp_path / "c.csv"), **settings}).front


def labels(front, lines):
    (judged,) = front.read(Block(as_bytes(lines)))
    return list(zip(judged.views.categories.series(), judged.views.titles.series(), strict=True))


def event(path, **fields):
    return json.dumps({"user_id": "u1", "timestamp": START, "path": path, **fields})


@pytest.mark.parametrize(
    "text",
    [
        '/p1,Bread\n/p2,"Bikes, old"\n',
        "\ufeffOur pages\r\n\r\nurl;category\r\n"
        "https://example.com/p1/;Bread\r\n;\r\n/p2 ; Bikes, old\r\n",
        "/p1\tBread\n/p2\tBikes, old",
        "Bread;/P1\nBikes, old;/en/p2\n",
        'id,Category ID,Image URL,Category,URL\n1,7,/i.png,Bread,/p1\n2,8,,"Bikes, old",/p2\n',
        "Seite;Rubrik\nexample.com/p1;Bread\nexample.com/p2;Bikes, old\n",
    ],
)
def test_a_category_file_as_people_save_it(tmp_path, text):
    found = labels(front_with(tmp_path, text), map(line, ["/p1", "/p2", "/p3"]))
    assert found == [("Bread", ""), ("Bikes, old", ""), ("", "")]


def test_titles_and_one_spelling_for_each_category(tmp_path):
    text = 'Page title,section,path\n"Two\nlines",Café,/a\nB,CAFE\u0301,/b\nC,,/c\n'
    front = front_with(tmp_path, text, **{"sections.rules": {"/c": "Other"}})
    lines = [*map(line, ["/a", "/b", "/c"]), event("/d", category="cafÉ")]
    assert labels(front, lines) == [
        ("Café", "Two lines"),
        ("Café", "B"),
        ("Other", "C"),
        ("Café", ""),
    ]


def test_hosts_and_chosen_keys_tell_listed_pages_apart(tmp_path):
    text = "https://a.example/x,A\nhttps://b.example/x,B\n/?p=1,One\n/?p=2,Two\n"
    front = front_with(tmp_path, text, **{"sections.query_keys": ["p"]})
    lines = map(line, ["http://a.example/x", "http://b.example/x?p=9", "/?p=1", "/index.php?p=2"])
    assert [name for name, _ in labels(front, lines)] == ["A", "B", "One", "Two"]


def test_an_events_own_labels_are_masked_and_give_way_to_rules():
    front = Segmenter({"sections.rules": {"/a": "Mine"}}).front
    lines = [
        event("/a", category="Theirs", title="A"),
        event("/b", category="SPORT", title="Mail for jo@example.com"),
        event("/c", category="Sport", title="example.com/c?token=hush"),
    ]
    assert labels(front, lines) == [
        ("Mine", "A"),
        ("sport", "Mail for _"),
        ("sport", "example.com/c"),
    ]


def test_exclusion_by_category(tmp_path):
    (tmp_path / "c.csv").write_text("/p1,Santé\n/p2,Bread\n")
    settings = {"sections.categories": str(tmp_path / "c.csv"), "pages.exclude": ["SANTÉ"]}
    lines = [line("/p1"), line("/p2"), event("/p3", category="santé")]
    assert skips(lines, settings) == ["excluded", None, "excluded"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("/p1,Bread\n/p2\n", "line 2"),
        ("a,b,c\n/p1,x,y\n", "names the columns"),
        ("url,category\n", "no row"),
    ],
)
def test_a_bad_category_file_names_its_fault(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        front_with(tmp_path, text)


def test_a_changed_file_is_taken_up_and_a_broken_one_is_not(tmp_path, caplog):
    front = front_with(tmp_path, "/a,Old\n")
    assert (labels(front, [line("/a")]), front.refresh_categories()) == ([("Old", "")], False)
    (tmp_path / "c.csv").write_text("/a,Newer\n")
    assert (front.refresh_categories(), labels(front, [line("/a")])) == (True, [("Newer", "")])

    front.use_categories("/a,Old\n")  # as after a restart, until the replay has caught up
    assert (labels(front, [line("/a")]), front.refresh_categories()) == ([("Old", "")], True)

    (tmp_path / "c.csv").write_text("")
    assert [front.refresh_categories(), front.refresh_categories()] == [False, False]
    assert labels(front, [line("/a")]) == [("Newer", "")]
    assert caplog.text.count("the earlier rows stay in use") == 1
