"""The example source's table: how many samples each process had on each CPU."""

from perflow.tables.columns import passed_through

TABLES = passed_through("visit", "cpu_visits", "cpu BIGINT, samples BIGINT, note HIDDEN")
