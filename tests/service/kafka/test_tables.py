import threading

import confluent_kafka as ck

from stream_som.service.kafka.tables import follow_tables


def test_a_table_is_read_whole_then_followed_and_begun_again(deployment, library, monkeypatch):
    monkeypatch.setattr("stream_som.service.kafka.tables._CHECK_SECONDS", 0.2)
    topic, table = deployment.output, {}
    following = follow_tables(deployment.kafka(library=library), [topic], threading.Event())

    def until(check):
        for rows in following:
            table.update(zip(rows.keys, rows.values, strict=True))
            if check(rows):
                break
        return rows

    def write(pairs, end=ck.Producer.commit_transaction):
        producer.begin_transaction()
        for key, value in pairs:
            producer.produce(topic, value, key)
        producer.flush()
        end(producer)

    assert not until(lambda rows: "does not exist" in rows.problem).caught_up
    deployment.create_input()
    producer = ck.Producer({"bootstrap.servers": deployment.address, "transactional.id": topic})
    producer.init_transactions()
    first = {b"%d" % n: b"a" for n in range(3000)}
    write(first.items())
    write([(b"1", b"aborted"), (b"2", b"aborted")], ck.Producer.abort_transaction)
    until(lambda rows: rows.caught_up)
    assert table == first

    write([(b"1", None)])
    assert until(lambda rows: rows.keys).caught_up
    assert table == first | {b"1": None}
    with deployment.admin() as admin:
        assert deployment.group not in [group["group_id"] for group in admin.list_groups()]
        admin.delete_topics([topic])
    assert not until(lambda rows: rows.starts_over).caught_up
