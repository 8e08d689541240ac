"""Real ratings, from a platform's database to Slack and email, through a restart and a restored backup."""

import duckdb

from tests.support.receivers import HttpReceiver, SmtpReceiver
from tests.support.service import Site

RATER, GROUP = "rater_2", "Female"
BATCHES = 4


def with_a_planted_bias(file):
    query = """
        SELECT * REPLACE (if(rater_id = $rater AND "group" = $group, greatest(score::INT - 1, 1), score::INT) AS score)
        FROM read_csv($file, all_varchar = true)"""
    return duckdb.sql(query, params={"rater": RATER, "group": GROUP, "file": str(file)}).to_arrow_table()


def test_a_biased_rater_is_reported_once_to_slack_and_once_by_email(shared, tmp_path):
    ratings = with_a_planted_bias(shared / "data/long/ellipse_gender.csv")
    size = -(-len(ratings) // BATCHES)
    with HttpReceiver() as slack, SmtpReceiver(tmp_path) as smtp:
        site = Site(
            tmp_path, channels={"leads": {"kind": "slack", "webhook_url": slack.url}, "director": smtp.settings}
        )
        backup = tmp_path / "backup.duckdb"
        with site.running():
            for start in range(0, len(ratings), size):
                site.feed(ratings[start : start + size])
                site.settle(min(start + size, len(ratings)))
            site.command("backup", backup)
            assert "Stop the service" in site.command("restore", backup, status=2).stderr
            before, alerts = site.ask("status"), site.ask("alerts")["alerts"]

        biased = [each for each in alerts if each["detector"] == "drf_severity" and each["level"] == "act"]
        assert [each["rater_id"] for each in biased] == [RATER]
        link = f"/alerts/{biased[0]['id']}"
        posts = [request.body.decode() for request in slack.accepted]
        mails = [message.get_body(["plain"]).get_content() for message in smtp.messages]
        for messages in (posts, mails):
            (told,) = [text for text in messages if link in text]
            assert RATER in told
            assert f"group {GROUP} about" in told

        # The disk is lost. A service started on the backup carries on from the saved fit, and repeats nothing.
        site.store.write_bytes(b"garbage")
        site.command("restore", backup)
        with site.running():
            site.settle(len(ratings))
            after = site.ask("status")
            assert (after["refits"], after["raters"]) == (before["refits"], before["raters"])
            assert site.ask("alerts")["alerts"] == alerts
            assert (len(slack.accepted), len(smtp.messages)) == (len(posts), len(mails))

            more = duckdb.sql(f"""
                SELECT * REPLACE ('again ' || response_id AS response_id) FROM ratings
                SEMI JOIN (SELECT DISTINCT response_id FROM ratings WHERE rater_id = '{RATER}' ORDER BY 1 LIMIT 25)
                USING (response_id)
            """).to_arrow_table()
            site.feed(more)
            site.settle(len(ratings) + len(more))
            assert site.metric("refits_total", of="rater") > before["refits"]["rater"]
