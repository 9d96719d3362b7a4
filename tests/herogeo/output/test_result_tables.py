import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from data_pipeline.errors import InputError
from herogeo.output.result_tables import format_table, write_table

RESULTS = pd.DataFrame(
    {
        "n": [382, 382],
        "macro_f1": [0.91234, 0.5],
        "gain": [np.nan, -0.00001234],
        "interval": [[0.8, 0.95], None],
    },
    index=pd.Index(["=A1 & 5%", "[b]_ <i>|--"], name="method"),
)


def test_csv_keeps_every_digit_and_holds_no_formula(tmp_path):
    write_table(RESULTS, tmp_path / "table.CSV")
    read = pd.read_csv(tmp_path / "table.CSV")
    assert read["method"].tolist() == ["'=A1 & 5%", "[b]_ <i>|--"]
    assert read["interval"][0] == "[0.8, 0.95]"
    for column in ("n", "macro_f1", "gain"):
        np.testing.assert_array_equal(read[column], RESULTS[column])


def test_latex_is_booktabs_with_its_text_escaped():
    assert format_table(RESULTS.assign(gain=[np.nan, -0.25]), ".tex").splitlines() == [
        r"\begin{tabular}{lrrrl}",
        r"\toprule",
        r"method & n & macro\_f1 & gain & interval \\",
        r"\midrule",
        r"=A1 \& 5\% & 382 & 0.912 &  & {[0.800, 0.950]} \\",
        r"{[b]\_ \ensuremath{<}i\ensuremath{>}\textbar{}-{}-} & 382 & 0.500 & $-$0.250 &  \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text("ab1 \n\\`*_[]()<>|&;#~!$", min_size=1).filter(str.strip))
def test_markdown_shows_any_text_as_it_is(text):
    table = format_table(pd.DataFrame({text: [text]}), ".md")
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(table)
    cells = [[(part.type, part.content) for part in token.children] for token in tokens if token.children]
    assert cells == [[("text", " ".join(text.split()))]] * 2


@pytest.mark.parametrize("suffix", [".csv", ".md", ".tex"])
def test_a_table_without_rows_has_its_headings(suffix):
    assert "interval" in format_table(RESULTS.iloc[:0], suffix)


def test_a_confusion_matrix_keeps_its_row_names_and_a_filtered_frame_drops_its_numbers():
    matrix = pd.DataFrame([[3, 1], [0, 4]], ["fake", "real"], ["fake", "real"])
    assert list(csv.reader(io.StringIO(format_table(matrix, ".csv"))))[1] == ["fake", "3", "1"]
    assert format_table(matrix.reset_index(drop=True).iloc[[1]], ".csv") == "fake,real\n0,4\n"


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.csv, \.md or \.tex"):
        write_table(RESULTS, tmp_path / "table.xls")


def test_a_table_that_was_edited_is_replaced_only_by_force(tmp_path):
    path = tmp_path / "table.md"
    write_table(RESULTS.iloc[:1], path)
    write_table(RESULTS, path)
    path.write_text("edited")
    with pytest.raises(InputError, match="has been changed"):
        write_table(RESULTS, path)
    write_table(RESULTS, path, force=True)
    assert path.read_text() == format_table(RESULTS, ".md")
