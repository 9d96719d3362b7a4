import doctest

from herogeo.engines import schedule


def test_the_worked_example_is_what_the_code_gives():
    result = doctest.testmod(schedule)
    assert result.attempted == 5 and not result.failed
