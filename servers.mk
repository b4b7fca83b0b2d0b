# The tests that need real servers: PostgreSQL, and Spark in local mode. `make test` needs neither.
# Debian's PostgreSQL and Java are installed if they are absent. Elsewhere, install both and set POSTGRES_BIN.

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL := $(SUDO) apt-get update -qq && $(SUDO) apt-get install -qq --no-install-recommends

.PHONY: test-servers test-postgres test-spark

test-servers: test-postgres test-spark

test-postgres: $(VENV)/installed-for-tests
	@test -n "$$POSTGRES_BIN" || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || { $(APT_INSTALL) postgresql; }
	POSTGRES_BIN="$${POSTGRES_BIN:-$$(ls -d /usr/lib/postgresql/*/bin | sort -V | tail -1)}" \
		$(BIN)/pytest -q tests/formats/exporters -k postgres

test-spark: $(VENV)/installed-for-spark
	@command -v java >/dev/null || { $(APT_INSTALL) default-jre-headless; }
	TEST_SPARK=1 $(BIN)/pytest -q tests/formats/exporters -k spark

$(VENV)/installed-for-spark: $(VENV)/installed-for-tests
	$(BIN)/python -m pip install -q pyspark
	touch $@
