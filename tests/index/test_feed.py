from urllib.parse import urljoin
from xml.etree import ElementTree

import httpx

from builder.index import html_pages
from tests.support.published import fail, publish

ATOM = "{http://www.w3.org/2005/Atom}"


def test_the_feed_keeps_a_failure_for_as_long_as_it_stands(services, builder, monkeypatch):
    monkeypatch.setattr(html_pages, "FEED_LENGTH", 2)
    fail(services, "broken", "compile-error", detail="<b> & \x1b\uffff")
    for name in "abc":
        publish(services, name)
    services.site.refresh_overview()
    url = builder.serve("serve") + "feed.xml"
    reply = httpx.get(url)
    assert reply.headers["Content-Type"] == "application/atom+xml"
    entries = ElementTree.fromstring(reply.content).findall(f"{ATOM}entry")
    assert [entry.findtext(f"{ATOM}title") for entry in entries] == [
        "c 1.0 (trixie): built",
        "b 1.0 (trixie): built",
        "broken 1.0 (trixie): failed/compile-error",
    ]
    assert entries[2].findtext(f"{ATOM}summary") == "<b> & \\x1b"
    assert len({entry.findtext(f"{ATOM}id") for entry in entries}) == 3
    assert httpx.get(urljoin(url, entries[2].find(f"{ATOM}link").get("href"))).is_success
