import sqlite3

writer, reader = sqlite3.connect("shop.db"), sqlite3.connect("shop.db")
print(writer.execute("pragma journal_mode=wal").fetchone())
with writer:
    writer.execute("create table item(price)")
    writer.executemany("insert into item values(?)", [(n,) for n in range(10_000)])
writer.execute("vacuum")
print(reader.execute("select count(*), sum(price) from item").fetchone())
