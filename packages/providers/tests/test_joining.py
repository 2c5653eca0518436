"""The network decides where reads end, so only a direct test can try every place."""

import itertools

import h11
from hypothesis import given, settings
from hypothesis import strategies as st

from generalist.providers._http.joining import ChunkJoiner

HEADS = [
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nX: y\r\n\r\n",
    b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n",
    b"HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nx-transfer-encoding: chunked\r\n\r\n",
]
PAYLOADS = st.lists(st.sampled_from([b"a", b"\r\n", b"1\r\n", b"0\r\n\r\n"]), min_size=1).map(
    b"".join
)
CHUNKS = st.one_of(
    *[PAYLOADS.map(lambda payload: b"%X\r\n%b\r\n" % (len(payload), payload))] * 3,
    st.sampled_from([b"1;ext=1\r\na\r\n", b"2\r\nabc\r\n", b"zz\r\n", b"\r\n"]),
)
ENDINGS = st.sampled_from([b"0\r\n\r\n", b"0\r\nTrailer: 1\r\n\r\n", b"", b"5\r\nab", b"1"])


def as_h11_reads(pieces):
    client, body = h11.Connection(h11.CLIENT), b""
    client.send(h11.Request(method="GET", target="/", headers=[("host", "x")]))
    try:
        for piece in [*filter(None, pieces), b""]:
            client.receive_data(piece)
            while (event := client.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.EndOfMessage):
                    return body, "complete"
                body += getattr(event, "data", b"")
    except h11.RemoteProtocolError:
        return body, "broken"


@settings(max_examples=500)
@given(st.sampled_from(HEADS), st.lists(CHUNKS), ENDINGS, st.lists(st.integers(0, 200)))
def test_a_response_reads_the_same_joined_or_not(head, chunks, ending, cuts):
    response = head + b"".join(chunks) + ending
    pieces = [response[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), len(response)])]
    assert as_h11_reads(map(ChunkJoiner().feed, pieces)) == as_h11_reads([response])


def test_the_chunks_of_one_read_become_one():
    assert ChunkJoiner().feed(HEADS[0] + b"1\r\na\r\n" * 3) == HEADS[0] + b"3\r\naaa\r\n"
