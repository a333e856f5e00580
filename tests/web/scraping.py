"""Reading pages without a browser."""

import html
import re


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def texts(pattern, page):
    return [plain(found) for found in re.findall(pattern, page, re.DOTALL)]


def link(label, page):
    """The address of the first link with this label, or `None`."""
    found = re.search(rf'href="([^"]*)"[^>]*>{label}</a>', page)
    return found and html.unescape(found[1])


def summary(page):
    return texts(r'class="pager".*?<span class="dim">(.*?)</span>', page)[0]


def get(client, address, **parameters):
    answer = client.get(address, params=parameters or None)
    assert answer.status_code == 200, plain(answer.text)
    return answer.text


def pages(client, address, label="Next"):
    """A page, and each that its links with this label lead to in turn."""
    while address:
        page = get(client, address)
        yield page
        address = link(label, page)
