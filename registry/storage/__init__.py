"""The log in SQLite or PostgreSQL.

Writes go through SQLModel (`store`, `tables`). Reads are plain SQL (`database`, `log`, `blobs`),
so that fetching or explaining a prompt never pays for importing an ORM.
"""
