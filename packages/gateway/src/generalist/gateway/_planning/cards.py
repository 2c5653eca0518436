"""The table of cards, in the jobs' database."""

from contextlib import suppress

import sqlalchemy as sa

VERSION = 1
CARDS = sa.Table(
    "generalist_cards",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    # These two are JSON strings, so that any database takes any text or folder name.
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("place", sa.Text, nullable=False),
    # Its job's id is chosen ahead, so that handing it over is one write, and can be repeated.
    sa.Column("job", sa.Text, nullable=False),
    sa.Column("earlier_job", sa.Text, nullable=False),
    sqlite_autoincrement=True,  # A removed card's number is never used again.
)


def create(engine: sa.Engine) -> None:
    if sa.inspect(engine).has_table(CARDS.name):
        return
    # On PostgreSQL, the slower of two processes fails in spite of IF NOT EXISTS.
    with suppress(sa.exc.IntegrityError), engine.begin() as connection:
        connection.execute(sa.schema.CreateTable(CARDS, if_not_exists=True))
