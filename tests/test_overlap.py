import itertools

import pytest

from stream_detector.core.overlap import ahead


def test_items_come_in_order_and_then_the_error():
    def failing():
        yield from range(10)
        raise ValueError("the eleventh")

    with ahead(failing()) as items:
        assert list(itertools.islice(items, 10)) == list(range(10))
        with pytest.raises(ValueError, match="eleventh"):
            next(items)


def test_an_endless_source_is_read_only_a_little_ahead_and_stops():
    source = itertools.count()
    with ahead(source, most=2) as items:
        assert next(items) == 0
    assert next(source) <= 4
