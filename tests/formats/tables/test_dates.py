"""Which columns are dates, and which dates they hold."""

import datetime

import pandas as pd
import pytest

from conjoin.formats import read_table
from conjoin.learners import TreeRulesClassifier
from conjoin.rules import ConjoinError


@pytest.fixture
def read_column(tmp_path):
    def read_cells(cells, name="x", **options):
        path = tmp_path / "table.csv"
        path.write_text("\n".join([f"{name};count", *(f"{cell};1" for cell in cells)]), encoding="utf-8")
        return read_table(path, **options)[name]

    return read_cells


@pytest.mark.parametrize(
    "name", ["paid_to_date", "YearToDate", "balance at due date", "price_as_of_date", "date_total", "due_date_amount"]
)
def test_read_table_keeps_amounts_with_date_in_name_numeric(read_column, name):
    assert read_column([45322, 31000], name).tolist() == [45322, 31000]


@pytest.mark.parametrize("name", ["date", "VisitDate2", "Date of visit", "date_admitted", "to_date", "fecha_alta"])
def test_read_table_parses_serial_numbers_in_date_column(read_column, name):
    assert read_column([45322, 31000], name)[0] == pd.Timestamp("2024-01-31")


@pytest.mark.parametrize("name", ["DOB", "D.O.B.", "date of birth", "BirthDate", "Geburtsdatum"])
@pytest.mark.parametrize("days_ahead", [2, 2000])
def test_read_table_resolves_two_digit_birth_year_to_past(read_column, name, days_ahead):
    future = datetime.date.today() + datetime.timedelta(days_ahead)
    cells = [f"{future.day}-{future:%b-%y}"]
    assert read_column(cells, name)[0].year == future.year - 100
    assert read_column(cells, "expected_birth_date")[0].year == future.year


@pytest.mark.parametrize(
    "cell", ["2024-07", "2024/7", "07/2024", "Jul 2024", "juillet 2024", "Jul-24", "2024M07", "2024年7月", "2024-Q3"]
)
def test_read_table_parses_period_as_first_day(read_column, cell):
    assert read_column([cell, cell]).tolist() == [pd.Timestamp("2024-07-01")] * 2


@pytest.mark.parametrize("cells", [["2009-10", "2010-11", "2011-12", "2012-13"], ["1/500", "1/1000", "1/2000"]])
def test_read_table_reads_seasons_and_dilutions_as_categories(read_column, cells):
    assert read_column(cells).tolist() == cells


def test_read_table_rejects_month_among_full_dates(read_column):
    with pytest.raises(ConjoinError, match="row 4, column 'x': '2024-03' is not a date"):
        read_column(["2024-01-31", "2024-02-29", "2024-03"])


def test_read_table_orders_month_names_by_calendar(read_column):
    assert read_column(["Oct", "Feb", "Apr"]).cat.codes.tolist() == [9, 1, 3]
    assert read_column(["Oktober", "Februar", "März"]).min() == "Februar"


def test_predict_accepts_month_after_training_range(read_column):
    months = [f"2024-{number:02}" for number in range(1, 13)] * 10
    labels = pd.Series([month >= "2024-09" for month in months], name="late")
    model = TreeRulesClassifier().fit(read_column(months).to_frame(), labels).model_
    new_rows = read_column(["2025-03", "2023-11"], features=model.features).to_frame()
    assert list(model.predict(new_rows)) == [True, False]
