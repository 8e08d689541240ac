"""The dispatcher and the built-in channels, against real servers."""

import hashlib
import hmac
import json
import re
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from monitor._util.logs import configure_logs
from monitor.api import Notice, Table
from monitor.commands.deliveries import deliveries, give_up, retry
from monitor.commands.holds import release
from monitor.delivery.alarms import active_alarms
from monitor.delivery.dispatcher import Dispatcher
from monitor.delivery.messages import Messages
from monitor.delivery.sender import send_test_message
from monitor.errors import MonitorError, StoreError
from monitor.storage import outbox
from tests.support.alerting import CONSOLE, Office, concern, verdict, write_plugin
from tests.support.receivers import (
    SECRET_PATH,
    HttpReceiver,
    Reply,
    SmtpReceiver,
    issue_certificate,
    wait_until,
)

AWKWARD_ID = "<!channel> @here & *R1*\r\nBcc: other@example.org =?utf-8?q?=0D=0AX-Extra:_1?= \x1b[2J Zoë"


@pytest.fixture
def office(tmp_path, http):
    office = Office(tmp_path, channels={"hook": webhook(http)})
    office.dispatcher = Dispatcher(office.context)
    yield office
    http.awake.set()
    office.dispatcher.close()


def webhook(receiver, **more):
    return {"kind": "webhook", "url": receiver.url, "secret": "shared secret", **more}


def slack(receiver):
    return {"kind": "slack", "webhook_url": receiver.url}


def deliver(office, after=0):
    """Move the clock on by some seconds, and do what the service does each second."""
    office.now += timedelta(seconds=after)
    office.dispatcher.reconfigure(office.context)
    office.dispatcher.dispatch(office.now)
    office.dispatcher.wait()


def states(office, channel="hook"):
    return [delivery.state for delivery in office.deliveries() if delivery.channel == channel]


def raters(receiver):
    return [item["rater_id"] for request in receiver.accepted for item in request.json["items"]]


def queue_table(office, channel, rows):
    post = Messages(office.context, office.now)
    table = Table(title="Agreement", columns=("Rater", "Exact %"), rows=rows)
    post.add_batch(channel, "digest", [Notice(heading="Today", text="Quiet.")], table)
    post.queue()


def test_a_hold_and_its_release_are_signed_and_a_repeat_is_identical(office, http):
    office.configure(channels={"hook": webhook(http)}, retraining={"detectors": ["lapse"], "channel": "hook"})
    office.report(concern("007"))
    release(office.context, "007", "lead", "Coached.")
    http.script.append(Reply(503))
    deliver(office)
    deliver(office, after=100)

    refused, hold, alert, released = http.requests
    assert (refused.body, refused.headers["Idempotency-Key"]) == (hold.body, hold.json["id"])
    for request in http.requests:
        signature = hmac.new(b"shared secret", request.body, hashlib.sha256).hexdigest()
        assert request.headers["X-Signature-256"] == f"sha256={signature}"
    assert [(each.json["event"], each.json.get("rater_id")) for each in (hold, alert, released)] == [
        ("hold", "007"),
        ("alert", None),
        ("release", "007"),
    ]
    assert hold.json["hold_id"] == released.json["hold_id"]
    assert hold.json["alert_ids"] == [alert.json["items"][0]["alert_id"]]


def test_an_outage_is_backed_off_from_reported_elsewhere_and_recovered_from_in_order(office, http, serve):
    other = serve(HttpReceiver())
    office.configure(channels={"hook": webhook(http), "other": webhook(other)})
    http.reply = Reply(500)
    for rater in ("R1", "R2", "R3"):
        office.report(concern(rater))
    waits = []
    for _ in range(8):
        deliver(office)
        attempts, head = len(http.requests), office.deliveries()[0]
        waits.append((head.next_attempt_at - head.last_attempt_at).total_seconds())
        office.now = head.last_attempt_at
        deliver(office, after=0.9 * waits[-1])
        assert len(http.requests) == attempts
        office.now = head.next_attempt_at
    assert waits == [1, 2, 4, 8, 16, 32, 60, 60]

    http.reply = Reply()
    deliver(office)
    deliver(office, after=100)
    assert raters(http) == ["R1", "R2", "R3"]
    assert [request.json["event"] for request in other.requests] == [*["alert"] * 3, "trouble", "trouble_cleared"]
    assert "HTTP 500" in other.requests[3].json["items"][0]["text"]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_new_messages_and_a_flush_too(office, http, as_date):
    when = format_datetime(datetime.now(UTC) + timedelta(seconds=1000), usegmt=True) if as_date else "1000"
    http.script.append(Reply(429, headers={"Retry-After": when}))
    office.report(concern("R1"))
    deliver(office)
    office.report(concern("R2"))
    deliver(office, after=800)
    office.dispatcher.flush(office.now)
    assert len(http.requests) == 1
    deliver(office, after=400)
    assert raters(http) == ["R1", "R2"]


def test_a_flush_tries_each_delivery_whatever_its_back_off_and_sits_out_a_short_wait(office, http):
    http.reply = Reply(500)
    for rater in ("R1", "R2", "R3"):
        office.report(concern(rater))
    office.dispatcher.flush(office.now)
    assert [delivery.attempts for delivery in office.deliveries()] == [1, 1, 1]

    http.reply = Reply()
    http.script.append(Reply(429, headers={"Retry-After": "1"}))
    office.dispatcher.flush(office.now)
    assert raters(http) == ["R1", "R2", "R3"]
    assert http.requests[4].at - http.requests[3].at >= 1


def alarms(office):
    return [alarm.key for alarm in active_alarms(office.store)]


@pytest.mark.parametrize("status", [302, 400, 403, 404, 410])
def test_a_refused_message_is_listed_and_waits_for_a_retry(office, http, status):
    http.script.append(Reply(status, "no_service", {"Location": http.url}))
    office.report(concern())
    deliver(office)
    deliver(office, after=800)
    [failed] = deliveries(office.context)["deliveries"]
    assert (failed["state"], failed["attempts"], len(http.requests)) == ("failed", 1, 1)
    assert re.fullmatch(rf"HTTP {status} .* \(no_service\)", failed["error"])
    assert alarms(office) == ["channel:hook"]

    retry(office.context, failed["id"])
    deliver(office)
    assert (raters(http), alarms(office), deliveries(office.context)["deliveries"]) == (["R1"], [], [])
    with pytest.raises(MonitorError, match="No failed delivery"):
        retry(office.context, failed["id"])


@pytest.mark.parametrize("occasion", ["a new alert", "a quarter of an hour", "a reload", "run --once"])
def test_refused_messages_go_in_order_once_the_channel_works_again(office, http, occasion):
    http.reply = Reply(403)
    expected = ["R1", "R2", "R3", "R4"]
    for rater in expected:
        office.report(concern(rater))
        deliver(office)
    assert (states(office), alarms(office)) == (["failed"] * 4, ["channel:hook"])

    http.reply = Reply()
    if occasion == "a new alert":
        office.report(concern("R5"))
        expected.append("R5")
    elif occasion == "a reload":
        office.configure(channels={"hook": webhook(http)})
    elif occasion == "run --once":
        office.dispatcher.flush(office.now)
    deliver(office, after=1000 if occasion == "a quarter of an hour" else 30)
    assert (raters(http), alarms(office)) == (expected, [])


def test_a_channel_that_still_refuses_is_sent_two_of_its_backlog_and_not_all(office, http):
    http.reply = Reply(404)
    for number in range(6):
        office.report(concern(f"R{number}"))
    deliver(office)
    deliver(office, after=1000)
    deliver(office, after=100)
    assert len(http.requests) == 6 + 2


@pytest.mark.parametrize("by", ["hand", "age"])
def test_the_alarm_outlasts_other_messages_until_the_refused_ones_are_given_up(office, http, by):
    http.reply = Reply(403)
    for rater in ("X1", "X2", "R1"):
        office.report(concern(rater))
    deliver(office)
    http.reply = lambda body: Reply(403 if b'"rater_id": "X' in body else 200)
    office.report(concern("R2"))
    deliver(office)
    assert raters(http) == ["R2", "R1"]
    assert "has not taken 2 messages: HTTP 403" in active_alarms(office.store)[0].message

    if by == "hand":
        give_up(office.context, channel="hook")
    else:
        office.now += timedelta(days=8)
        office.report(concern("R3"))
        deliver(office)
    assert (states(office)[:2], alarms(office)) == (["given_up"] * 2, [])

    http.reply = Reply()
    assert retry(office.context)["deliveries"] == []
    retry(office.context, office.deliveries()[0].message.id)
    deliver(office)
    assert states(office)[:2] == ["sent", "given_up"]


@pytest.mark.parametrize("reply", [Reply(500), Reply(403), Reply(429, headers={"Retry-After": "30"})])
def test_a_clock_that_is_put_back_holds_up_no_delivery(office, http, reply):
    http.script.append(reply)
    office.report(concern())
    deliver(office)
    deliver(office, after=-3600)
    assert raters(http) == ["R1"]


def test_one_message_that_always_fails_holds_up_only_the_same_raters_release(office, http):
    rule = {"detectors": ["lapse"], "channel": "hook", "max_holds_per_hour": 9}
    office.configure(channels={"hook": webhook(http)}, retraining=rule)
    http.reply = lambda body: Reply(500 if b'"event": "hold"' in body and b"R1" in body else 200)
    office.report(concern("R1"), concern("R2"))
    office.report(verdict("withdrawn", "R1"), verdict("withdrawn", "R2"))
    for _ in range(6):
        deliver(office, after=100)
    http.reply = Reply()
    deliver(office, after=100)
    orders = [(each.json["event"], each.json["rater_id"]) for each in http.accepted if "rater_id" in each.json]
    assert orders == [("hold", "R2"), ("release", "R2"), ("hold", "R1"), ("release", "R1")]


def test_a_failed_hold_is_not_sent_after_its_release(office, http):
    office.configure(channels={"hook": webhook(http)}, retraining={"detectors": ["lapse"], "channel": "hook"})
    http.script.append(Reply(403))
    office.report(concern())
    office.report(verdict("withdrawn"))
    deliver(office)
    assert (states(office)[0], alarms(office), retry(office.context)["deliveries"]) == ("superseded", [], [])
    deliver(office, after=1000)
    assert "hold" not in [request.json["event"] for request in http.accepted]


def test_a_hanging_channel_delays_no_other_and_its_late_answer_is_not_repeated(office, http, serve):
    other = serve(HttpReceiver())
    channels = {"hook": webhook(http), "other": webhook(other)}
    office.configure(channels=channels, alerting={"send_timeout_seconds": 600})
    office.dispatcher.reconfigure(office.context)
    http.awake.clear()
    office.report(concern("R1"))
    office.report(concern("R2"))
    office.dispatcher.dispatch(office.now)
    wait_until(lambda: states(office, "other") == ["sent", "sent"])
    assert states(office) == ["waiting", "waiting"]
    http.awake.set()
    office.dispatcher.wait()

    office.configure(channels={"hook": webhook(http)}, alerting={"send_timeout_seconds": 0.05})
    http.awake.clear()
    office.report(concern("R3"))
    for _ in range(4):
        deliver(office, after=30)
    assert "no answer within 0.05 seconds" in active_alarms(office.store)[0].message
    http.awake.set()
    office.configure(channels={"hook": webhook(http)})
    deliver(office, after=30)
    assert (raters(http), states(office)) == (["R1", "R2", "R3"], ["sent"] * 3)


def test_a_send_that_cannot_be_recorded_is_not_repeated(office, http, monkeypatch):
    def full_disk(*_):
        raise StoreError("No space left on device")

    office.report(concern())
    with monkeypatch.context() as patch:
        patch.setattr(outbox, "record_attempt", full_disk)
        deliver(office)
        deliver(office, after=1000)
        assert states(office) == ["waiting"]
    deliver(office)
    assert (raters(http), states(office)) == (["R1"], ["sent"])


def test_messages_for_a_removed_channel_fail_and_can_be_retried_once_it_is_back(office, http):
    office.report(concern())
    office.configure(channels={})
    deliver(office)
    assert states(office) == ["failed"]
    office.configure(channels={"hook": webhook(http)})
    retry(office.context, channel="hook")
    deliver(office)
    assert raters(http) == ["R1"]


def test_secrets_reach_neither_the_logs_nor_the_store(office, http, tmp_path, capsys):
    write_plugin(
        tmp_path,
        "careless",
        """
        from pydantic import SecretStr
        from monitor.api import Section
        from monitor.api import hookimpl

        class Settings(Section):
            token: SecretStr

        class Careless:
            def __init__(self, settings):
                raise SystemExit(f"cannot use {settings.token.get_secret_value()}")

        @hookimpl
        def register_channels(register):
            register("careless", Careless, Settings)
        """,
    )
    configure_logs("debug")
    http.reply = Reply(404, f"Cannot POST {SECRET_PATH}")
    careless = {"kind": "careless", "token": "s3cr3t-of-a-plugin"}
    office.configure(channels={"hook": slack(http), "careless": careless, "console": CONSOLE})
    office.report(concern())
    for _ in range(5):
        deliver(office, after=100)
    configure_logs()

    tables = [row["table_name"] for row in office.store.query("FROM duckdb_tables()")]
    stored = str([office.store.query(f"FROM {table}") for table in tables])
    printed = "".join(capsys.readouterr())
    assert all("cannot use ****" in text and "HTTP 404" in text for text in (stored, printed))
    assert "s3cr3t" not in stored + printed


def test_slack_gets_many_long_alerts_within_its_limits_of_size_and_rate(office, http):
    office.configure(channels={"leads": slack(http)})
    office.report(*(concern(f"R{number:02}") for number in range(25)), concern("R" * 200, message="<&>" * 2000))
    deliver(office)

    assert len(http.accepted) > 1
    assert all(later.at - earlier.at >= 1 for earlier, later in zip(http.requests, http.requests[1:], strict=False))
    assert all(sum(f"R{number:02} is off" in each.json["text"] for each in http.accepted) == 1 for number in range(25))
    for request in http.accepted:
        header, *blocks = request.json["blocks"]
        assert len(blocks) < 50
        assert len(json.dumps(blocks)) < 13_000
        assert len(request.json["text"]) < 40_000
        assert len(header["text"]["text"]) <= 150
        assert all(0 < len(block["text"]["text"]) <= 3000 for block in blocks if block["type"] == "section")


def test_an_awkward_id_stays_text_on_every_channel(office, http, serve, tmp_path, capsys):
    smtp = serve(SmtpReceiver(tmp_path))
    office.configure(channels={"leads": slack(http), "mail": smtp.settings, "console": CONSOLE})
    office.report(concern(AWKWARD_ID))
    for channel in ("leads", "mail"):
        queue_table(office, channel, ((f"=``` {AWKWARD_ID}", 70),))
    deliver(office)

    for request in http.accepted:
        assert not re.search(r"<!|@here", request.body.decode())
    assert "&lt;!channel&gt;" in http.accepted[0].json["text"]
    assert http.accepted[1].json["blocks"][-1]["text"]["text"].count("```") == 2

    alert, digest = smtp.messages
    assert (alert.envelope, alert["Bcc"], alert["X-Extra"]) == (["director@example.org"], None, None)
    assert "Zoë" in alert["Subject"]
    assert "Zoë is off by 0.4 points." in alert.get_content()
    assert next(digest.iter_attachments()).get_content().splitlines()[1].startswith("\"'=")

    [line] = (line for line in capsys.readouterr().out.splitlines() if "Zoë" in line)
    assert line.startswith("ALERT lapse <!channel>")
    assert line.isprintable()


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_email_is_sent_once_with_a_stable_id(office, serve, tmp_path, security):
    smtp = serve(SmtpReceiver(tmp_path, security))
    office.configure(channels={"mail": smtp.settings | {"sender": "Rater monitor <monitor@example.org>"}})
    office.report(concern())
    smtp.reply = "451 Try later"
    deliver(office)
    assert states(office, "mail") == ["waiting"]
    smtp.reply = "250 OK"
    for _ in range(2):
        deliver(office, after=100)
    [mail] = smtp.messages
    assert mail["Subject"] == "Alert: R1"
    assert office.deliveries()[0].message.id in mail["Message-ID"]


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_email_is_not_given_to_a_server_that_cannot_prove_who_it_is(office, serve, tmp_path, security):
    unknown = serve(SmtpReceiver(tmp_path, security))
    misnamed = serve(SmtpReceiver(tmp_path, security, certified_name="other.test"))
    unencrypted = serve(SmtpReceiver(tmp_path, "none"))
    untrusting = {key: value for key, value in unknown.settings.items() if key != "ca_file"}
    office.configure(
        channels={"a": untrusting, "b": misnamed.settings, "c": unencrypted.settings | {"security": security}}
    )
    reasons = [send_test_message(office.context.settings, office.context.plugins, name) for name in "abc"]
    assert all(reasons)
    assert all("certificate verify failed" in reason for reason in reasons[:2])
    assert unknown.messages == misnamed.messages == unencrypted.messages == []


def test_https_is_verified(office, serve, tmp_path):
    secure = serve(HttpReceiver(tls=issue_certificate(tmp_path / "ca.pem")))
    office.configure(channels={"untrusted": webhook(secure), "trusted": webhook(secure, ca_file="ca.pem")})
    settings, plugins = office.context.settings, office.context.plugins
    assert "certificate verify failed" in send_test_message(settings, plugins, "untrusted")
    assert send_test_message(settings, plugins, "trusted") is None
    assert [request.json["event"] for request in secure.requests] == ["test"]


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_email_signs_in_and_a_wrong_password_is_permanent(office, serve, tmp_path):
    smtp = serve(SmtpReceiver(tmp_path, login=("monitor", "correct horse")))
    account = smtp.settings | {"username": "monitor"}
    office.configure(
        channels={"good": account | {"password": "correct horse"}, "bad": account | {"password": "wrong one"}}
    )
    office.report(concern())
    deliver(office)
    assert (states(office, "good")[0], states(office, "bad")) == ("sent", ["failed"])


def test_each_recipient_gets_an_email_once_though_some_are_refused_at_first(office, serve, tmp_path):
    smtp = serve(SmtpReceiver(tmp_path))
    everyone = ["a@example.org", "full@example.org", "gone@example.org"]
    smtp.refusals = {"full@example.org": "452 Mailbox full", "gone@example.org": "550 No such user"}
    office.configure(channels={"mail": smtp.settings | {"recipients": everyone}})
    office.report(concern())
    deliver(office)
    del smtp.refusals["full@example.org"]
    deliver(office, after=100)
    [failed] = deliveries(office.context)["deliveries"]
    assert (failed["state"], failed["error"]) == ("failed", "gone@example.org was refused: SMTP 550 No such user")

    smtp.refusals.clear()
    retry(office.context)
    deliver(office)
    assert [mail.envelope for mail in smtp.messages] == [[address] for address in everyone]


def test_an_attachment_is_sent_as_data_and_never_printed(office, http, serve, tmp_path):
    smtp = serve(SmtpReceiver(tmp_path))
    office.configure(channels={"hook": webhook(http), "mail": smtp.settings})
    report, messages = (
        Table(title="Report", columns=("Rater", "Kappa"), rows=(("R9", None),)),
        Messages(office.context, office.now),
    )
    for channel in ("hook", "mail"):
        messages.add_batch(channel, "digest", [Notice(heading="Today", text="Quiet.")], attachment=report)
    messages.queue()
    deliver(office)
    assert http.requests[0].json["attachment"]["rows"] == [["R9", None]]
    [mail] = smtp.messages
    assert "R9" in next(mail.iter_attachments()).get_content()
    assert "R9" not in mail.get_body().get_content()


LOGBOOK = """
    from monitor.api import LocalPath, Section, hookimpl

    class LogbookSettings(Section):
        path: LocalPath

    class Logbook:
        def __init__(self, settings):
            self.path = settings.path

        def send(self, message):
            self.path.write_text(message.text)

    @hookimpl
    def register_channels(register):
        register("logbook", Logbook, LogbookSettings)
"""


def test_a_third_partys_channel_gets_alerts_and_a_path_beside_the_settings(office, tmp_path):
    write_plugin(tmp_path, "logbook", LOGBOOK)
    office.configure(channels={"book": {"kind": "logbook", "path": "alerts.txt"}})
    office.report(concern())
    deliver(office)
    assert "R1 is off by 0.4 points." in (tmp_path / "alerts.txt").read_text()
