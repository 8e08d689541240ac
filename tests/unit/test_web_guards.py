import pytest

from monitor.errors import SettingsError
from monitor.settings.web import WebSettings
from monitor.storage.alerts import audit_trail, find_alerts
from monitor.web import create_app
from tests.support.pages import PASSWORD, USERS
from tests.support.results import concern, empty_context, raise_alerts


def dashboard(folder, **web):
    """Return a client that calls the application directly, its store, and the address of a step."""
    context = empty_context(folder, web=web)
    raise_alerts(context, concern("R1"))
    client = create_app(lambda: context).test_client()
    return client, context.store, f"/alerts/{find_alerts(context.store)[0].id}/acknowledge"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "raters.example.org"])
def test_another_address_needs_users(tmp_path, host):
    with pytest.raises(SettingsError, match=r"\[web.users\]"):
        empty_context(tmp_path, web={"host": host})
    assert WebSettings(host=host, users=USERS).host == host


def test_a_short_password_is_refused_without_being_shown(tmp_path):
    with pytest.raises(SettingsError, match=r"web\.users\.director") as refusal:
        empty_context(tmp_path, web={"users": {"director": "hunter2"}})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "link"),
    [
        ({}, "http://127.0.0.1:8750/alerts/a1"),
        ({"host": "::1", "port": 81}, "http://[::1]:81/alerts/a1"),
        ({"host": "0.0.0.0", "users": USERS}, "http://localhost:8750/alerts/a1"),
        ({"url": "https://raters.example.org"}, "https://raters.example.org/alerts/a1"),
    ],
)
def test_links(settings, link):
    assert WebSettings(**settings).alert_url("a1") == link


def test_only_its_own_host_names_are_answered(tmp_path):
    client, _, _ = dashboard(tmp_path, url="https://raters.example.org")
    for host in ("localhost", "LOCALHOST:8750", "127.0.0.1:8750", "[::1]:8750", "raters.example.org"):
        assert client.get("/api/v1/alerts", headers={"Host": host}).status_code == 200
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "192.0.2.7", "[", ""):
        for path in ("/", "/api/v1/alerts", "/missing"):
            reply = client.get(path, headers={"Host": host})
            assert (reply.status_code, "R1" in reply.text) == (400, False), host


@pytest.mark.parametrize(
    ("headers", "accepted"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "http://localhost"}, True),
        ({"Origin": "https://raters.example.org"}, True),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:9000"}, False),
        ({"Origin": "http://localhost:9000"}, False),
        ({"Origin": "https://other.example"}, False),
        ({"Origin": "null"}, False),
        ({}, False),
    ],
)
def test_a_form_counts_only_from_the_dashboard(tmp_path, headers, accepted):
    client, store, step = dashboard(tmp_path, url="https://raters.example.org")
    assert client.post(step, data={"note": ""}, headers=headers).status_code == (303 if accepted else 403)
    assert find_alerts(store)[0].state == ("acknowledged" if accepted else "open")


def test_another_site_cannot_use_the_api_or_a_link(tmp_path):
    client, store, step = dashboard(tmp_path)
    assert client.post(f"/api/v1{step}", json={}, headers={"Origin": "https://other.example"}).status_code == 403
    assert client.post(f"/api/v1{step}", data="{}", content_type="text/plain").status_code == 403
    assert client.get(step).status_code == 405
    assert find_alerts(store)[0].state == "open"


def test_with_users_everyone_signs_in_and_is_recorded_by_that_name(tmp_path):
    client, store, step = dashboard(tmp_path, host="0.0.0.0", users=USERS, max_sign_in_attempts=20)
    for path in ("/", "/api/v1/alerts", "/metrics", step.replace("acknowledge", "rescore.csv")):
        for auth in (None, ("director", "wrong"), ("director", ""), ("stranger", PASSWORD)):
            reply = client.get(path, auth=auth)
            assert (reply.status_code, reply.www_authenticate.type, "R1" in reply.text) == (401, "basic", False)
    assert client.get("/", auth=("director", PASSWORD), headers={"Host": "192.0.2.7:8750"}).status_code == 200
    assert client.post(f"/api/v1{step}", json={"who": "someone else"}, auth=("director", PASSWORD)).status_code == 200
    assert audit_trail(store)[-1].who == "director"


def test_an_oversized_step_is_refused(tmp_path):
    client, _, step = dashboard(tmp_path)
    assert client.post(f"/api/v1{step}", json={"note": "x" * 100_000}).status_code == 413
