import pytest

from stream_som.engine.topics.nodes import MAX_FOLDERS, MAX_WORDS, Kind
from stream_som.engine.topics.topics import Topics
from tests.engine.topics.harness import find, find_named


def parts(page, **options):
    """The names of a page's folders below its host, and of its words."""
    topics = Topics()
    record = topics.nodes.records[find_named(topics, [page], **options)[0]]
    folders, words = (
        [topics.nodes.name(node) for node in record[links] if node]
        for links in ("folders", "words")
    )
    return folders[1:], words


@pytest.mark.parametrize(
    ("page", "folders", "words"),
    [
        ("h/", [], []),
        ("h/blog/baking/rye-starter.html", ["h/blog", "h/blog/baking"], ["rye", "starter"]),
        ("h/blog/2025-11-30/bikes/81723", ["h/blog", "h/blog/bikes"], []),
        ("h/order/8f3a91c07/receipt", ["h/order"], ["receipt"]),
        ("h/shop/12/item/3456", ["h/shop", "h/shop/item"], ["12"]),
        ("h/a-rye-of-rye_x81y+Bread", [], ["rye", "bread"]),
        ("h/Новости/Чёрный-ХЛЕБ", ["h/Новости"], ["чёрный", "хлеб"]),
        ("h/東京都のラーメン", [], ["東京", "京都", "ラーメン"]),
        ("h/u/_/inbox/_", ["h/u", "h/u/inbox"], []),
        ("h/_drafts/_8f3a/plan", ["h/_drafts"], ["plan"]),
        ("h/?cat=123456/?p=7", ["h/?cat=123456"], []),
    ],
)
def test_folders_and_words(page, folders, words):
    assert parts(page) == (folders, words)


def test_a_category_is_the_last_folder_and_a_title_gives_words():
    found = parts("h/p/7", category="Baking", title="Rye Bread")
    assert found == (["h/p", "Baking"], ["rye", "bread"])


def test_a_huge_url_leaves_room_for_its_category():
    words = "-".join(letter * 3 for letter in "abcdefghijklmnopqrstuvwxyz")
    folders, words = parts("h" + "/deep" * 40 + f"/{words}" + "-語" * 2000, category="Baking")
    assert (len(folders), folders[-1], len(words)) == (MAX_FOLDERS - 1, "Baking", MAX_WORDS)


@pytest.mark.parametrize("page", ["h/News/Rye", "h/CAFÉ/Été", "h/Новости/ХЛЕБ"])
def test_letter_case_makes_no_other_page(page):
    written, lower, other = find(Topics(), [page, page.lower(), f"{page}s"])
    assert written == lower != other


def test_long_pages_that_differ_only_at_the_end_stay_apart():
    assert len(set(find(Topics(), [f"h/{'a' * 5000}{end}" for end in "xyx"]))) == 2


def test_folders_belong_to_their_host_and_words_do_not():
    topics = Topics()
    first, second = topics.nodes.records[find(topics, ["a/news/rye", "b/news/rye"])]
    assert first["folders"][1] != second["folders"][1]
    assert first["words"][0] == second["words"][0] > 0


@pytest.mark.parametrize("bind", [False, True])
def test_the_pages_of_a_category_learn_as_one_only_if_it_binds(bind):
    topics = Topics()
    pages = find(topics, ["h/1", "h/2"], category="Baking", categories_bind=bind)
    assert len(set(topics.nodes.records["learns_as"][pages])) == (1 if bind else 2)


def test_no_text_is_kept_before_the_fifth_person():
    topics = Topics()
    for person in [1, 2, 3, 4] * 3:
        find(topics, ["h/blog/rye"], person=person, category="Baking", title="Loaves")
    assert topics.nodes.state()["names"].size == 0
    find(topics, ["h/blog/rye"], person=5, category="Baking", title="Loaves")
    names = {topics.nodes.name(node) for node in topics.nodes.named(*Kind)}
    assert names == {"h/blog/rye", "h", "h/blog", "rye", "Baking", "Loaves", "loaves"}


def test_a_folder_is_named_though_each_of_its_pages_has_one_reader():
    topics = Topics()
    for person in range(5):
        find(topics, [f"h/orders/{person}"], person=person)
    assert {topics.nodes.name(node) for node in topics.nodes.named(*Kind)} == {"h", "h/orders"}


def test_a_title_needs_five_people_who_all_saw_it():
    topics = Topics()
    nodes = topics.nodes
    for person, name in enumerate(["Ann", "Bob", "Cyd", "Dee", "Eve", "Fay"]):
        (page,) = find(topics, ["h/inbox"], person=person, title=f"Mail of {name}")
    assert {nodes.name(node) for node in nodes.named(Kind.TITLE, Kind.WORD)} == {"inbox", "mail"}
    find_named(topics, ["h/inbox"], title="Your mail")
    assert nodes.name(nodes.records["title"][page]) == "Your mail"
