"""Real SQL engines behind one small interface. PostgreSQL starts if POSTGRES_BIN is set, and Spark if TEST_SPARK is."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest


class Database:
    """`types` gives each column's SQL type; rows contain Python values."""

    placeholder = "?"
    type_names = {}

    def __init__(self, dialect, connection):
        self.dialect = dialect
        self.connection = connection

    def quote_identifier(self, name):
        return '"' + name.replace('"', '""') + '"'

    def load_table(self, types, rows, table="cases"):
        name = self.quote_identifier(table)
        columns = ", ".join(
            f"{self.quote_identifier(column)} {self.type_names.get(kind, kind)}" for column, kind in types.items()
        )
        self.connection.execute(f"DROP TABLE IF EXISTS {name}")
        self.connection.execute(f"CREATE TABLE {name} (row_id INT, {columns})")
        self.insert_rows(name, [(number, *(row[column] for column in types)) for number, row in enumerate(rows)])

    def insert_rows(self, name, rows):
        self.connection.cursor().executemany(
            f"INSERT INTO {name} VALUES ({', '.join([self.placeholder] * len(rows[0]))})", rows
        )

    def run_query(self, sql):
        """Return each column's values, in the order in which the rows were loaded."""
        cursor = self.connection.execute(sql)
        return (
            to_columns([column[0] for column in cursor.description], cursor.fetchall()) if cursor.description else None
        )


def to_columns(names, rows):
    assert len(set(names)) == len(names)
    return dict(zip(names, map(list, zip(*sorted(rows, key=lambda row: row[0]), strict=True)), strict=False))


class Sqlite(Database):
    def insert_rows(self, name, rows):
        native_types = (type(None), int, float, str)
        super().insert_rows(
            name, [[value if isinstance(value, native_types) else str(value) for value in row] for row in rows]
        )


class DuckDB(Database):
    def insert_rows(self, name, rows):
        values = pa.table({str(index): pa.array(column) for index, column in enumerate(zip(*rows, strict=True))})
        self.connection.from_arrow(values).insert_into(name)


class Postgres(Database):
    placeholder = "%s"
    type_names = {"DOUBLE": "float8", "FLOAT": "float4"}

    def insert_rows(self, name, rows):
        super().insert_rows(name.replace("%", "%%"), rows)


class Spark(Database):
    def quote_identifier(self, name):
        return "`" + name.replace("`", "``") + "`"

    def load_table(self, types, rows, table="cases"):
        columns = ", ".join(
            f"{self.quote_identifier(column)} {kind.replace('TEXT', 'STRING')}" for column, kind in types.items()
        )

        def convert_value(value, kind):
            return float(value) if kind == "DOUBLE" and isinstance(value, int) else value

        values = [
            (number, *(convert_value(row[column], kind) for column, kind in types.items()))
            for number, row in enumerate(rows)
        ]
        self.connection.createDataFrame(values, f"row_id INT, {columns}").createOrReplaceTempView(
            self.quote_identifier(table)
        )

    def run_query(self, sql):
        frame = self.connection.sql(sql.replace("CREATE VIEW", "CREATE TEMPORARY VIEW", 1))
        return to_columns(frame.columns, frame.collect())


@contextmanager
def start_postgres():
    import psycopg

    binary_directory = Path(os.environ["POSTGRES_BIN"])
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory, closing(socket.socket()) as probe:
        if user:
            shutil.chown(directory, user)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()

        def run_program(program, *arguments):
            subprocess.run(
                [binary_directory / program, "-D", f"{directory}/data", *arguments],
                check=True,
                user=user,
                cwd=directory,
            )

        run_program("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run_program("pg_ctl", "-w", "-l", f"{directory}/log", "-o", f"-h 127.0.0.1 -p {port} -k {directory}", "start")
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user="tester", dbname="postgres", autocommit=True
            ) as connection:
                yield Postgres("postgres", connection)
        finally:
            run_program("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def start_spark():
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    with tempfile.TemporaryDirectory() as directory:
        builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
        with builder.config("spark.sql.warehouse.dir", directory).getOrCreate() as session:
            yield Spark("spark", session)


@contextmanager
def open_database(dialect):
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as connection:
            yield Sqlite(dialect, connection)
    elif dialect == "duckdb":
        with duckdb.connect(config={"threads": 1}) as connection:
            yield DuckDB(dialect, connection)
    else:
        if not os.environ.get("POSTGRES_BIN" if dialect == "postgres" else "TEST_SPARK"):
            pytest.skip(f"run `make test-{dialect}`")
        with start_postgres() if dialect == "postgres" else start_spark() as server:
            yield server


def get_column_types(features):
    kinds = {"real": "DOUBLE", "integer": "INT", "date": "DATE"}
    return {feature.name: kinds.get(feature.kind, "TEXT") for feature in features}
