"""Asks the dashboard for pages without a server, and reads what they say."""

import html
import re
from base64 import b64decode
from xml.etree import ElementTree

from monitor.storage.alerts import find_alerts
from monitor.web import create_app

OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}
PASSWORD = "correct horse é battery"
USERS = {
    "director": PASSWORD,
    "lead": {"password": PASSWORD, "role": "lead", "teams": ["Team 1"]},
    "viewer": {"password": PASSWORD, "role": "viewer"},
}


def client_of(context, user=None):
    client = create_app(lambda: context).test_client()
    if user:
        assert client.post("/sign-in", data={"name": user, "password": PASSWORD}, headers=OWN_PAGE).status_code == 303
    return client


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def plot_labels(page):
    """Return the text in each plot, which must be well-formed SVG."""
    plots = (ElementTree.fromstring(b64decode(plot)) for plot in re.findall(r'base64,([^"]+)"', page))
    return [[text.text for text in plot.iterfind(".//{*}text")] for plot in plots]


def alert_id(context, rater_id, detector=None):
    theirs = find_alerts(context.store, rater_id=rater_id)
    return next(each.id for each in theirs if each.key.rater_id == rater_id and detector in (None, each.key.detector))
