"""No test here opens an address."""

import string
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmhoi.errors import InputError
from mmhoi.io.address import SCHEMES, Address, may_be_address

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)
MARK = "Zq7"  # Stands between all characters of a secret, so that any piece of it shows.
secrets = st.lists(st.sampled_from(string.punctuation + " é1"), max_size=5).map(
    lambda signs: MARK + "".join(sign + MARK for sign in signs)
)
starts = st.builds(
    lambda space, scheme, case: f"{space}{case(scheme)}://",
    st.sampled_from(["", " ", "\t"]),
    st.sampled_from(SCHEMES),
    st.sampled_from([str.lower, str.upper, str.title]),
)
hosts = st.sampled_from(["127.0.0.1", "127.0.0.1:8554", "localhost", "[::1]:8554"])
paths = st.sampled_from(["", "/", "/cam", "/a/b.mp4"])


def all_that_shows(text):
    assert may_be_address(text)
    try:
        address = Address(text)
    except InputError as error:
        assert error.__context__ is None
        return str(error)
    assert address.name and "/" not in address.name and not address.name.startswith(".")
    return f"{address} {address!r} {address.name}"


@SEEDED
@given(starts, st.sampled_from(["", "12", "/", "12/", "?"]), secrets, hosts, paths)
def test_no_part_of_a_password_shows(start, lead, password, host, path):
    assert MARK not in all_that_shows(f"{start}admin:{lead}{password}@{host}{path}")


@SEEDED
@given(
    starts,
    st.sampled_from(["", "me:pw@"]),
    hosts,
    paths,
    st.sampled_from(["?", "?a=", "#", "/user=me&password=", "/u=me_p=", ";pwd=", "/token/"]),
    secrets,
)
def test_no_query_and_no_login_in_the_path_shows(start, login, host, path, key, secret):
    assert MARK not in all_that_shows(f"{start}{login}{host}{path or '/'}{key}{secret}")


@SEEDED
@given(st.sampled_from(["", "//", "rstp://", "rtsp:/", "rtsp//", '"rtsp://']), secrets, hosts)
def test_a_mistyped_url_is_not_repeated(start, password, host):
    assert MARK not in all_that_shows(f"{start}admin:{password}@{host}/cam")


@SEEDED
@given(starts, secrets.filter(lambda text: not {"/", "?", "%"} & set(text)), hosts, paths)
def test_the_opener_gets_the_password_and_the_host(start, password, host, path):
    revealed = Address(f"{start}admin:{password}@{host}{path}").reveal()
    login, after = revealed.removeprefix(start.strip().lower()).split("@")
    assert (unquote(login), after) == (f"admin:{password}", host + path)
    assert Address(revealed).reveal() == revealed


@SEEDED
@given(st.sampled_from(["", "http://"]), st.text())
def test_any_text_is_an_address_or_an_input_error(start, text):
    if may_be_address(start + text):
        all_that_shows(start + text)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (
            "rtsp://me:pw@127.0.0.1:554/Streaming/Channels/101",
            "127.0.0.1_554_Streaming_Channels_101",
        ),
        (
            "http://localhost/COCO_val2014_000000000101.jpg?x=1",
            "localhost_COCO_val2014_000000000101.jpg",
        ),
        ("rtsps://localhost/5nPr7RCmueGTKMP7?enableSrtp", "localhost"),
        ("http://localhost/VID20240101123456.mp4", "localhost_VID20240101123456.mp4"),
        ("rtmp://localhost/live/abcd-efgh", "localhost_live"),
        ("udp://@:1234", "_1234"),
    ],
)
def test_names(url, name):
    assert Address(url).name == name


@pytest.mark.parametrize(
    "path", ["a.jpg", "img@2x.png", r"C:\me@work\a.jpg", "day=1/a.jpg", "a&b/c"]
)
def test_a_missing_file_is_no_address(path):
    assert not may_be_address(path)
