import csv
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbwm_gym.tables import read_table, reading, workbooks, write_table

CLEAN = "client,wealth,stocks\nZoë,150000,0.125\n007,1234.5,-0.05\n"


def read(tmp_path, text, encoding="utf-8", required=("client",)):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(path, required)


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        "client;wealth;stocks\nZoë;150.000;0,125\n007;1.234,5;-0,05\n",
        'client,wealth,stocks\nZoë,"€150,000",12.5%\n007,"1,234.5",(5%)\n',
        "Clients, at 31.12.2030\nRun by:,Ann\n\n CLIENT , Wealth ,stocks,\n Zoë , 150000,0.125,\n,,,\n\n"
        "007,1234.5,-5e-2,\n\nPrinted today\n",
        "client,wealth,stocks\n-,EUR,-\nZoë,150 000,.125\nclient,wealth,stocks\n"
        "007,1234.5,-.05\nTotal,151234.5,\n",
    ],
)
def test_spelling_and_layout_change_nothing(tmp_path, text, encoding):
    table = read(tmp_path, text, encoding)
    assert list(table.text("client")) == ["Zoë", "007"]
    assert table.matrix(["wealth", "stocks"]).tolist() == [[150000, 0.125], [1234.5, -0.05]]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("n_before", [0, 600_000])
def test_other_encodings_are_refused_and_never_guessed(tmp_path, encoding, n_before):
    with pytest.raises(ValueError, match="not UTF-8 text: save it as 'CSV UTF-8'"):
        read(tmp_path, "client,wealth\n" + "Ann,1000\n" * n_before + "Zoë,5\n", encoding)


@pytest.mark.parametrize("label", ["Total", "Total:", "Grand total"])
def test_a_total_is_no_record(tmp_path, label):
    assert list(read(tmp_path, f"client,wealth\nA,1\n#2,2\n{label},3\n").numbers("wealth")) == [1, 2]


@given(
    st.lists(st.floats(-90, 1e9), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", ".")]),
    st.integers(0, 3),
)
def test_numbers_come_back_exactly(tmp_path_factory, numbers, marks, n_titles):
    separator, decimal = marks
    rows = [f"{row}{separator}{number:.17e}".replace(".", decimal) for row, number in enumerate(numbers)]
    text = "\n".join([*["A title"] * n_titles, f"client{separator}wealth", *rows])
    table = read(tmp_path_factory.mktemp("numbers"), text)
    assert table.numbers("wealth").tolist() == numbers
    assert table.place(0).endswith(f"row {n_titles + 2}")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("-99.99", "code"), ("-999", "code"), ("", "missing"), ("n/a", "missing"), ("NaN", "missing")],
)
def test_gaps_are_refused_with_their_place_unless_allowed(tmp_path, cell, cause):
    table = read(tmp_path, f"Title\n\nclient,wealth\nA,1.2345\n\nB,{cell}\n")
    with pytest.raises(ValueError, match=f"table.csv, row 6, wealth: .*{cause}"):
        table.numbers("wealth")
    np.testing.assert_array_equal(table.numbers("wealth", allow_missing=True), [1.2345, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("client,wealth\nA,lots\n", "row 2, wealth: 'lots' is not a number"),
        ("client,wealth\nA,inf\n", "infinite"),
        ("client;wealth\nA;150.000\n", "decimal mark or a thousands separator"),
        ("client,wealth\nA,5%\nB,5\n", "row 3, wealth: the cell has no % sign"),
        ("client,wealth\nA,1,5\n", "row 2: there are more cells than headers"),
        ("client,wealth,Wealth\nA,1,2\n", "2 columns are called"),
        ("client,welth\nA,1\n", "did you mean 'welth'"),
        ("client,wealth\nA,1\nB\n", "row 3, wealth: the value is missing"),
        ("client,wealth\n", "no rows"),
        ("", "no rows"),
        ("\0\1\2", "not a table"),
    ],
)
def test_bad_tables_are_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text).numbers("wealth")


def test_the_sheet_is_found_or_asked_for(tmp_path):
    rows = [["Title"], [], [None, "client", "wealth"], [None, 7, 1.125], [None, "B", "2,5"]]
    table = read_table(workbook(tmp_path / "one.xlsx", notes=[["Read me"]], data=rows), ["client"])
    assert (list(table.text("client")), list(table.numbers("wealth"))) == (["7", "B"], [1.125, 2.5])
    assert table.place(1).endswith("sheet 'data', row 5")
    two = workbook(tmp_path / "two.xlsx", old=rows[:4], new=rows)
    with pytest.raises(ValueError, match=r"--sheet.*'old', 'new'"):
        read_table(two, ["client"])
    assert len(read_table(two, ["client"], sheet="NEW")) == 2


@pytest.mark.parametrize("suffix", [".xlsx", ".xls", ".parquet"])
def test_damaged_files_are_refused(tmp_path, suffix):
    (path := tmp_path / f"table{suffix}").write_text(CLEAN)
    with pytest.raises(ValueError, match="cannot be read"):
        read_table(path)


def test_files_that_unpack_hugely_are_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match="too many cells"):
        read_table(tmp_path / "far.xlsx")
    with zipfile.ZipFile(tmp_path / "padded.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2_000_000)
    pq.write_table(pa.table({"year": np.ones(200_000)}), tmp_path / "rows.parquet")
    pq.write_table(pa.table({"client": ["x" * 2000] * 1000}), tmp_path / "text.parquet")
    for module in (reading, workbooks):
        monkeypatch.setattr(module, "MAX_UNPACKED_TABLE_BYTES", 1_000_000)
    for name in ("padded.xlsx", "rows.parquet", "text.parquet"):
        with pytest.raises(ValueError, match="once unpacked"):
            read_table(tmp_path / name)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_written_text_stays_text_and_reads_back(tmp_path, suffix):
    names = ["=1+1", "+A1", "-A1", "@SUM(A1)", 'Lee, "Ann"']
    write_table(
        pd.DataFrame({"client": names, "=fund": -np.arange(1.0, 6)}), path := tmp_path / f"out{suffix}"
    )
    table = read_table(path, ["client"])
    assert (list(table.text("client")), list(table.numbers("=fund"))) == (names, [-1, -2, -3, -4, -5])
    if suffix == ".csv":
        header, *rows = csv.reader(path.read_text().splitlines())
        assert not any(cell[0] in "=+-@" for cell in [*header, *(row[0] for row in rows)])
        assert rows[0][1] == "-1"
