import math

import pytest

from agentd import FileError
from agentd.network.tables import Sheet

from support import data

CLEAN = "step,m1,m2\n1,20.5,-3\n2,21.25,4\n"


def read(tmp_path, text, column="m1"):
    (path := tmp_path / "readings.csv").write_bytes(text.encode())
    sheet = Sheet(path, [column])
    sheet.trim_notes()
    return sheet.numbers(0)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace("\n", ";;\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.upper(),
        "Readings of m1, March\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,\n"),
        'step,m1\n1,"20,5"\n2,"21,25"\n',
        "step,m1\n(count),(°C)\n1,20.5\n2,21.25\nEnd of export\n",
        "m1\n20.5\nm1\n21.25",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == [20.5, 21.25]


def test_words_and_empty_cells_are_missed_samples_that_keep_their_row(tmp_path):
    values = read(tmp_path, "step,m1\n1,ERROR\n2,\n3,nan\n4,inf\n5\n6,#DIV/0!\n7,1e1\n")
    assert [math.isnan(value) for value in values] == [True] * 6 + [False]
    assert len(read(tmp_path, "m1\nERROR\n1\nn/a\n")) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('step,m1\n1,"1,234"\n', "line 2, column 'm1': '1,234' may be thousands"),
        ("step;m1\n1;1.234\n2;12,5\n", "'1.234' may be thousands"),
        ("step,m1\n1,21.5 C\n", "not a plain number"),
        ("step,m1\n1,20,5\n", "line 2: has more cells"),
        ("step,m11\n1,2\n", "did you mean 'm11'"),
        ("m1,m1\n1,2\n", "two columns"),
        ("1,2\n3,4\n", "no headings"),
        ('step,m1\n1,"2\n3,4\n', "not valid CSV"),
        ("step,m1\n", "no rows"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(FileError, match=cause):
        read(tmp_path, text)


def test_published_copies_of_a_table_agree_with_the_clean_one():
    clean = Sheet(data("energy/ENB2012.csv"), ["X2"]).numbers(0)
    saved = data("energy/as-saved")
    assert len(clean) == 768
    assert Sheet(saved / "bom_semicolon_decimal_comma_empty_cols.csv", ["x2"]).numbers(0) == clean
    assert Sheet(saved / "bom_no_header.csv", [2]).numbers(0) == clean
