import time
from dataclasses import replace

import pytest

from monitor.errors import SettingsError
from monitor.web import create_app
from monitor.web.sign_in import COOKIE
from tests.support.pages import OWN_PAGE, PASSWORD, USERS, client_of
from tests.support.results import empty_context

BROWSER = {"Accept": "text/html,*/*"}
PROXY = {"secret": "only the proxy knows", "user_header": "X-User"}


@pytest.fixture
def context(tmp_path):
    return empty_context(tmp_path, web={"users": USERS})


def sign_in(client, name="lead", password=PASSWORD, path="/sign-in", address="192.0.2.1", **headers):
    form = {"name": name, "password": password}
    return client.post(path, data=form, headers=OWN_PAGE | headers, environ_base={"REMOTE_ADDR": address})


def later(monkeypatch, seconds):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + seconds)


def test_a_browser_signs_in_goes_on_to_its_page_and_signs_out(context):
    client = client_of(context)
    form = client.get("/alerts?state=open", headers=BROWSER).location
    assert 'type="password"' in client.get(form).text
    assert sign_in(client, password="wrong", path=form).status_code == 403
    assert sign_in(client, path=form).location == "/alerts?state=open"
    cookie = client.get_cookie(COOKIE)
    assert (cookie.http_only, cookie.same_site) == (True, "Lax")
    assert "Sign out" in client.get("/").text

    client.post("/sign-out", headers=OWN_PAGE)
    client.set_cookie(COOKIE, cookie.value)
    assert client.get("/").status_code == 401, "a copy of the cookie is of no use afterwards"


@pytest.mark.parametrize("page", ["//other.example", "/\\other.example", "https://other.example", "/\t/other.example"])
def test_signing_in_never_leads_to_another_site(context, page):
    form = {"name": "lead", "password": PASSWORD}
    assert client_of(context).post("/sign-in", query_string={"next": page}, data=form, headers=OWN_PAGE).location == "/"


def test_a_session_ends_with_time_or_a_new_password_and_follows_a_new_role(context, tmp_path, monkeypatch):
    contexts = [context]
    client = create_app(lambda: contexts[-1]).test_client()

    def status_with(**users):
        contexts.append(replace(context, settings=empty_context(tmp_path, web={"users": users}).settings))
        return client.get("/scorecard").status_code

    sign_in(client)
    assert status_with(lead=USERS["lead"]) == 403
    assert status_with(lead="a different password") == status_with(director=PASSWORD) == 401
    assert status_with(lead=PASSWORD) == 200
    later(monkeypatch, 12 * 3600 + 1)
    assert status_with(lead=PASSWORD) == 401


def test_wrong_passwords_are_limited_for_the_form_and_for_basic_together(context, monkeypatch):
    client, here = client_of(context), {"REMOTE_ADDR": "192.0.2.1"}
    for number in range(3):
        assert sign_in(client, password="wrong", **{"X-Forwarded-For": f"192.0.2.{number}"}).status_code == 403
    for _ in range(2):
        assert client.get("/api/v1/alerts", auth=("lead", "wrong"), environ_base=here).status_code == 401
    assert client.get("/api/v1/alerts", auth=("lead", PASSWORD), environ_base=here).status_code == 429
    assert (sign_in(client).status_code, sign_in(client).headers["Retry-After"]) == (429, "300")
    assert sign_in(client, "viewer").status_code == sign_in(client, address="192.0.2.2").status_code == 303
    later(monkeypatch, 301)
    assert sign_in(client).status_code == 303


def test_trying_many_names_is_limited_too(context):
    client = client_of(context)
    assert [sign_in(client, f"guess{number}").status_code for number in range(51)] == [403] * 50 + [429]


def test_a_proxy_is_believed_only_with_its_secret(tmp_path):
    users = {"josé": {"role": "viewer"}, "director": PASSWORD}
    client = client_of(empty_context(tmp_path, web={"users": users, "proxy": PROXY}))
    secret = {"X-Proxy-Secret": PROXY["secret"]}
    assert "josé, viewer" in client.get("/", headers=secret | {"X-User": "josé".encode().decode("latin-1")}).text
    assert client.get("/", headers=secret | {"X-User": "stranger"}).status_code == 403
    for headers in ({"X-User": "director"}, {"X-User": "director", "X-Proxy-Secret": "a guess at it"}, secret):
        assert client.get("/", headers=headers).status_code == 401
    assert client.get("/", auth=("josé", "")).status_code == 401
    assert client.get("/", auth=("director", PASSWORD)).status_code == 200

    for _ in range(5):
        sign_in(client, "director", "wrong", **secret, **{"X-Forwarded-For": "192.0.2.9, 192.0.2.7"})
    for address, status in (("192.0.2.7", 429), ("192.0.2.9", 303)):
        assert sign_in(client, "director", **secret, **{"X-Forwarded-For": address}).status_code == status


@pytest.mark.parametrize(
    ("web", "cause"),
    [
        ({"users": {"lee": {"password": PASSWORD, "role": "lead"}}}, "name the teams"),
        ({"users": {"lee": {"password": PASSWORD, "teams": ["T1"]}}}, "a viewer sees every team"),
        ({"users": {"lee": {"role": "viewer"}}}, "give lee a password"),
        ({"proxy": PROXY}, "each with their role"),
    ],
)
def test_settings_that_would_not_do_what_was_meant_are_refused(tmp_path, web, cause):
    with pytest.raises(SettingsError, match=cause):
        empty_context(tmp_path, web=web)
