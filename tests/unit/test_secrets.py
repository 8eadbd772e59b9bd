"""Credentials are masked, alike in Python and in SQL, and the other arguments stay."""

import shlex

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflow.collect.arguments import kept_arguments
from perflow.store.catalog import Catalog
from perflow.store.paths import Store
from perflow.store.secrets import mask_arguments, mask_command, sql_masked

MASKED = [
    ("--password=hunter", "--password=MASKED"),
    ("--db-passwd hunter --steps 4", "--db-passwd MASKED --steps 4"),
    ("-token hunter", "-token MASKED"),
    ("--api_key 'hunter two'", "--api_key MASKED"),
    ("--clientSecret=hunter", "--clientSecret=MASKED"),
    ("--key hunter", "--key MASKED"),
    (
        "AWS_SECRET_ACCESS_KEY=hunter PGPASSWORD=hunter",
        "AWS_SECRET_ACCESS_KEY=MASKED PGPASSWORD=MASKED",
    ),
    ("-Djdbc.password=hunter", "-Djdbc.password=MASKED"),
    ("wandb.api_key=hunter lr=3", "wandb.api_key=MASKED lr=3"),
    ("--export=ALL,HF_TOKEN=hunter", "--export=ALL,HF_TOKEN=MASKED"),
    ("postgres://u:hunter@db/x", "postgres://MASKED@db/x"),
    ("--url=https://hunter@host/a@b", "--url=https://MASKED@host/a@b"),
    ("amqp://u:hun/ter@host", "amqp://MASKED@host"),
    ("'https://h/f?a=1&token=hunter&b=2'", "'https://h/f?a=1&token=MASKED&b=2'"),
    ("-H 'Authorization: Bearer hunter'", "-H 'Authorization: MASKED'"),
    ("""'{"password": "hunter two", "n": 2}'""", """'{"password": MASKED "n": 2}'"""),
    (
        "sh -c 'TOKEN=hunter ./a --secret hunter -n 2'",
        "sh -c 'TOKEN=MASKED ./a --secret MASKED -n 2'",
    ),
    ("curl -u me:hunter", "curl -u me:MASKED"),
    ("mysql -h db -phunter", "mysql -h db -pMASKED"),
    (f"ghp_{'a1' * 18} hf_{'b' * 34} AKIA{'C' * 16} sk-{'d' * 40}", "MASKED MASKED MASKED MASKED"),
    (f"eyJ{'a' * 20}.{'b' * 20}.{'c' * 20}", "MASKED"),
]
ORDINARY = [
    "--max-tokens 512 --tokenizer gpt2 --key-size=4 --keyword x --monkey 3 --bypass 1 --passes 3",
    "-p 4 -n 2 -u --author me --no-password --steps 4",
    "https://host:8080/a/b git@host:repo.git me@example.org /data/secret/input.h5 3:4",
    "task-0123456789abcdef0123456789 3f786850e387550fdab836ed7e6dc881de23001b",
]


@pytest.mark.parametrize(("given", "kept"), MASKED)
def test_a_credential_is_masked(given, kept):
    assert mask_arguments(["a", *shlex.split(given)]) == ["a", *shlex.split(kept)]


@pytest.mark.parametrize("given", ORDINARY)
def test_an_ordinary_argument_stays(given):
    assert mask_arguments(given.split()) == given.split()


SAMPLES = [
    word for line in (*(given for given, _ in MASKED), *ORDINARY) for word in shlex.split(line)
]
pieces = st.sampled_from([*SAMPLES, *"-=:@/ '\"\\\n?&é"]) | st.text("ab1_", max_size=3)
commands = st.lists(st.lists(pieces, max_size=4).map("".join), max_size=6)
connection = duckdb.connect()


@settings(max_examples=150)
@given(commands)
def test_sql_masks_what_python_does(words):
    query = f"""select {sql_masked("arguments")}, {sql_masked("command")}
        from (select ?::varchar[] arguments, ? command)"""
    answer = connection.execute(query, [words, shlex.join(words)]).fetchone()
    assert answer == (mask_arguments(words), mask_command(shlex.join(words)))


@given(commands)
def test_each_argument_stays_one_and_masking_twice_changes_nothing(words):
    masked = mask_arguments(words)
    assert (len(masked), mask_arguments(masked)) == (len(words), masked)


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("./solver", "./solver"),
        ("./solver --input patient7.dat", "./solver DIGEST"),
        ("python3 -u /home/me/train.py --lr 3", "python3 train.py DIGEST"),
        ("python3 -c print(1)", "python3 DIGEST"),
        ("bash -e jobs/run.sh 7", "bash run.sh DIGEST"),
        ("bash -c private", "bash DIGEST"),
    ],
)
def test_an_automatic_run_keeps_its_script_s_name_and_a_digest(tmp_path, command, kept):
    query = "select arguments_digest(?::varchar[])"
    (digest,) = (
        Catalog(Store(tmp_path)).connect(()).execute(query, [command.split()[1:]]).fetchone()
    )
    assert kept_arguments("digest", None, command.split()) == kept.replace("DIGEST", digest).split()


def test_the_digest_says_nothing_of_a_credential():
    first, second, other = (
        kept_arguments("digest", None, ["a", *line.split()])
        for line in ("--password one -n 1", "--password two -n 1", "--password one -n 2")
    )
    assert first == second != other
