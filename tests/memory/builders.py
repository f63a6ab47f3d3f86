"""Demos, embeddings and SQL access for the store's tests."""

import numpy as np
import sqlalchemy
from langchain_core.embeddings import Embeddings

from self_demos.memory import Demo

DAY_SECONDS = 24 * 3600


class HashEmbeddings(Embeddings):
    """A pseudo-random vector for each text. A different `salt` is a different embedder with the same name."""

    def __init__(self, salt=0, size=32):
        self.salt, self.size, self.embedded_texts = salt, size, []

    def embed_documents(self, texts):
        self.embedded_texts += texts
        seeds = ([self.salt, *text.encode(errors="replace")] for text in texts)
        return [np.random.default_rng(seed).standard_normal(self.size).tolist() for seed in seeds]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


def build_demo(query, topic="find@1", **fields):
    return Demo(query=query, calls=[{"name": "find", "args": {"what": query}}], topic=topic, **fields)


def get_queries(demos):
    return [demo.query for demo in demos]


def run_sql(url, statement):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def dump_tables(url):
    """Return every row of every table as one string."""
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    tables = sqlalchemy.inspect(engine).get_table_names()
    return str([run_sql(url, f"SELECT * FROM {table}") for table in tables])
