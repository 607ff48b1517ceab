import pytest

from stream_som.service.lookup.catalogue import Catalogue
from tests.service.lookup.messages import live, retired


def test_successors_are_followed_to_the_end():
    catalogue = Catalogue(
        [live(7, "a"), retired(1, 2), retired(2, 7), retired(3, 4), retired(4, 3)]
    )
    assert [catalogue.heir(segment) for segment in (1, 2, 7, 3, 9)] == [7, 7, 7, 0, 9]


@pytest.mark.parametrize(
    ("page", "category", "segment"),
    [
        ("/sport", "", 1),
        ("example.com/sport/a/b", "", 1),
        ("/sport/chess/1", "", 2),
        ("/sport/news", "", 2),
        ("/sport/news/1", "", 1),
        ("/sportswear", "", 0),
        ("/", "", 2),
        ("/other", "", 0),
        ("", "", 0),
        ("shop.example.com/sport/a", "", 3),
        ("/sport/a", "Shoes", 3),
    ],
)
def test_the_longest_match_gives_a_first_view_its_segment(page, category, segment):
    entries = [
        live(1, "a", first_view_pages=["/sport/"]),
        live(2, "b", first_view_pages=["/sport/chess/", "/sport/news", "/"]),
        live(3, "c", first_view_pages=["shop.example.com/sport/"], first_view_sections=["Shoes"]),
    ]
    assert Catalogue(entries).first_view(page, category) == segment
