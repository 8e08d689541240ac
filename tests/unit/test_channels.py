"""The built-in channels against real servers: signing in, addresses, signatures, proxies and authorities."""

import base64
import json
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from monitor._util.connections import proxy_for
from monitor.api import Notice
from monitor.delivery.messages import new_message
from monitor.delivery.sender import Sender
from monitor.errors import SettingsError
from monitor.loading.settings import check_settings
from tests.support.receivers import HOST, HttpReceiver, Reply, SmtpReceiver, issue_certificate

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")
EMAIL = {"kind": "email", "host": HOST, "sender": "a@example.org", "recipients": "b@example.org"}
OAUTH = {"token_url": "https://login.example.org/token", "client_id": "monitor", "client_secret": "client s3cr3t"}


@pytest.fixture
def channel(tmp_path):
    return lambda keys: Sender(*check_settings({"channels": {"it": keys}}, tmp_path), "it")


@pytest.fixture
def proxies(monkeypatch):
    def set_proxies(**variables):
        for name in ("http", "https", "all", "no"):
            monkeypatch.delenv(f"{name.upper()}_PROXY", raising=False)
            monkeypatch.setenv(f"{name}_proxy", variables.get(name, ""))

    return set_proxies


def message(text="R1 has become harsher.", event="alert", **facts):
    return new_message(event, [Notice(heading="R1", text=text, facts=facts)], datetime.now(UTC))


def token(value, seconds=3599):
    return Reply(body=json.dumps({"token_type": "Bearer", "expires_in": seconds, "access_token": value}))


@pytest.mark.parametrize("not_offered", ["PLAIN", "LOGIN"])
def test_a_password_may_have_any_letters(channel, serve, tmp_path, not_offered):
    smtp = serve(SmtpReceiver(tmp_path, login=("jörg", "schön€"), auth_exclude_mechanism=[not_offered]))
    account = smtp.settings | {"username": "jörg"}
    assert channel(account | {"password": "schön€"}).send(message()) is None
    assert channel(account | {"password": "unschön"}).send(message()).permanent
    assert len(smtp.messages) == 1


def test_oauth_signs_in_as_an_application_and_replaces_a_token_only_when_it_must(channel, serve, http, tmp_path):
    smtp = serve(SmtpReceiver(tmp_path, login=("monitor@example.org", "good")))
    email = channel(smtp.settings | {"oauth": OAUTH | {"token_url": http.url}})
    http.script.extend([token("revoked"), token("good", seconds=60), token("good")])
    assert "SMTP 535" in str(email.send(message()))
    assert [email.send(message()) for _ in range(3)] == [None] * 3
    assert len(http.requests) == len(smtp.messages) == 3
    assert dict(parse_qsl(http.requests[0].body.decode())) == {
        "grant_type": "client_credentials",
        "client_id": "monitor",
        "client_secret": "client s3cr3t",
        "scope": "https://outlook.office365.com/.default",
    }


def test_oauth_can_use_a_refresh_token_and_says_why_it_was_refused(channel, serve, http, tmp_path):
    smtp = serve(SmtpReceiver(tmp_path, login=("lead@example.org", "good")))
    oauth = OAUTH | {"token_url": http.url, "refresh_token": "long-lived"}
    email = channel(smtp.settings | {"username": "lead@example.org", "oauth": oauth})
    refusal = {"error": "invalid_grant", "error_description": "long-lived has expired"}
    http.script.extend([Reply(400, json.dumps(refusal)), Reply(503, "<html>"), token("good")])
    refused, down, sent = (email.send(message()) for _ in range(3))
    assert str(refused) == "HTTP 400 Bad Request from oauth.token_url: invalid_grant ********** has expired"
    assert (refused.permanent, down.permanent, sent) == (True, False, None)
    form = dict(parse_qsl(http.requests[0].body.decode()))
    assert (form["grant_type"], form["refresh_token"], form.get("scope")) == ("refresh_token", "long-lived", None)


@pytest.mark.parametrize("smtputf8", [False, True])
def test_an_international_address_holds_up_no_other(channel, serve, tmp_path, smtputf8):
    smtp = serve(SmtpReceiver(tmp_path, enable_SMTPUTF8=smtputf8))
    recipients = ["zoë@example.org", "Jörg <lead@Straße.example>", "director@example.org"]
    email = channel(smtp.settings | {"sender": "Überwachung <monitor@prüfung.example>", "recipients": recipients})
    failure = email.send(sent := message())
    plain = ["lead@xn--strae-oqa.example", "director@example.org"]
    if smtputf8:
        assert (failure, [mail.envelope for mail in smtp.messages]) == (None, [plain, ["zoë@example.org"]])
    else:
        assert (failure.permanent, list(failure.reached), [mail.envelope for mail in smtp.messages]) == (
            True,
            plain,
            [plain],
        )
        assert str(failure).startswith("zoë@example.org was refused")
    assert smtp.messages[0]["Message-ID"] == f"<{sent.id}@xn--prfung-4ya.example>"
    assert smtp.messages[0]["To"].addresses[0].display_name == "Jörg"


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"kind": "slack", "webhook_url": "https://slack.example.org/triggers/T1/2/s3cr3t"}, "incoming webhook"),
        ({"kind": "slack", "webhook_url": "https://slack.example.org/workflows/T1/A2/3/s3cr3t"}, "incoming webhook"),
        ({"kind": "webhook", "url": "https://example.org", "secret": "whsec_s3cr3t123"}, "base64"),
        ({"kind": "apprise", "url": "nothing://s3cr3t"}, "knows no service"),
        (EMAIL | {"oauth": OAUTH | {"token_url": "http://example.org"}}, "unencrypted"),
        (EMAIL | {"oauth": OAUTH, "host": "example.org", "security": "none"}, "unencrypted"),
        (EMAIL | {"oauth": OAUTH, "username": "a", "password": "s3cr3t"}, "not both"),
        (EMAIL | {"recipients": "a@ü..example"}, "recipients"),
    ],
)
def test_settings_that_cannot_work_are_refused(channel, keys, problem, caplog):
    with pytest.raises(SettingsError, match=problem) as refused:
        channel(keys)
    assert "s3cr3t" not in str(refused.value) + caplog.text


@pytest.mark.parametrize("secret", ["any words", f"whsec_{base64.b64encode(bytes(range(32))).decode()}"])
def test_the_standard_webhooks_library_verifies_a_message_but_not_under_another_time(channel, http, secret):
    old = message(event="release", rater_id="R1").model_copy(update={"created_at": datetime(2020, 1, 1, tzinfo=UTC)})
    channel({"kind": "webhook", "url": http.url, "secret": secret}).send(old)
    [request] = http.requests
    receiver, headers = Webhook(secret if secret.startswith("whsec_") else secret.encode()), dict(request.headers)
    assert receiver.verify(request.body, headers)["id"] == headers["webhook-id"] == old.id
    with pytest.raises(WebhookVerificationError, match="No matching signature"):
        receiver.verify(request.body, headers | {"webhook-timestamp": str(int(headers["webhook-timestamp"]) + 1)})


def test_a_request_for_second_reads_has_the_responses_as_its_items(channel, http):
    items = [{"response_id": "007", "pool": None, "not_by": ["R1"]}]
    channel({"kind": "webhook", "url": http.url}).send(message(event="reread", items=items))
    assert (http.requests[0].json["event"], http.requests[0].json["items"]) == ("reread", items)


@pytest.mark.parametrize(
    ("url", "is_direct"),
    [
        ("http://localhost:8750/", True),
        ("http://127.0.0.2/", True),
        ("http://[::1]:80/", True),
        ("http://[fd00::7]:8080/", True),
        ("http://10.1.2.3/", True),
        ("http://user:word@hooks.inside.example:81/", True),
        ("http://outside.example/", False),
        ("http://[2001:db8::1]/", False),
        ("http://192.0.2.1/", False),
    ],
)
def test_which_addresses_go_through_the_proxy(proxies, url, is_direct):
    proxies(http="proxy.example:3128", no=".inside.example, fd00::/8,10.0.0.0/8")
    assert proxy_for(url) == (None if is_direct else "http://proxy.example:3128")


def test_a_proxy_is_used_but_not_for_this_machine(channel, serve, http, proxies):
    proxy = serve(HttpReceiver())
    proxies(http=proxy.url.partition("/services")[0], no="localhost,fd00::/8")
    for url in (http.url, "http://platform.example/hook"):
        assert channel({"kind": "webhook", "url": url}).send(message()) is None
    assert (len(http.requests), [request.path for request in proxy.requests]) == (1, ["http://platform.example/hook"])


@pytest.mark.parametrize("kind", ["email", "webhook", "apprise"])
def test_every_channel_trusts_the_systems_authorities_and_no_others(channel, serve, tmp_path, monkeypatch, kind):
    if kind == "email":
        smtp = serve(SmtpReceiver(tmp_path))
        keys, authority = smtp.settings | {"ca_file": None}, smtp.ca_file
    else:
        url = serve(HttpReceiver(tls=issue_certificate(authority := tmp_path / "ca.pem"))).url
        keys = {"kind": kind, "url": url.replace("https", "jsons") if kind == "apprise" else url}
    assert channel(keys).send(message()) is not None
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    assert channel(keys).send(message()) is None


def test_teams_gets_a_card_in_which_ids_stay_text(channel, serve, tmp_path):
    teams = serve(HttpReceiver(tls=issue_certificate(tmp_path / "ca.pem")))
    place = teams.url.split("/")[2]
    apprise = channel({"kind": "apprise", "url": f"workflows://{place}/flow1/s3cr3t", "ca_file": "ca.pem"})
    teams.script.extend([Reply(403), Reply(202)])
    assert "error=403" in str(apprise.send(message()))
    assert apprise.send(message("<at>everyone</at> [R1](https://example.org) is harsher.")) is None
    card = teams.accepted[0].json["attachments"][0]["content"]
    assert "entities" not in card["msteams"]
    assert card["body"][0]["text"] == "Alert: R1"
    assert "\\[R1\\]" in card["body"][1]["text"]
