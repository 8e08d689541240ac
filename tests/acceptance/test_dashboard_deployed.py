"""The real service fed by a polled database, behind nginx with TLS, and its lists opened in LibreOffice."""

import csv
import re
import ssl
import subprocess
from pathlib import Path

import httpx
import pyarrow as pa
import pytest
import trustme
from playwright.sync_api import expect
from python_calamine import CalamineWorkbook

from tests.support.browser import PATIENCE_MS, chromium, installed
from tests.support.pages import PASSWORD, USERS, client_of
from tests.support.receivers import HOST, free_port
from tests.support.results import empty_context, fill
from tests.support.service import Site

SECRET = "only the proxy knows this"
NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    ssl_certificate site.pem; ssl_certificate_key site.pem;
    server {{ listen {host}:{port} ssl; set $signed_in ""; {location} }}
    server {{ listen {host}:{sso_port} ssl; auth_basic staff; auth_basic_user_file staff;
        set $signed_in $remote_user; {location} }}
}}
"""


def documented_location(port):
    """Return the manual's own nginx example, pointed at this service."""
    manual = (Path(__file__).parents[2] / "docs" / "dashboard.md").read_text()
    example = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
    return example.replace("127.0.0.1:8750", f"{HOST}:{port}").replace("the same secret", SECRET)


def shift(start, count):
    """Two raters, who agree on every other response."""
    rows = [
        {"response_id": f"{n:03d}", "rater_id": rater, "team": team, "score": 1 + n % 3 + (n % 2) * (rater == "008")}
        for n in range(start, start + count)
        for rater, team in (("007", "Team 1"), ("008", "Team 2"))
    ]
    return pa.Table.from_pylist([row | {"rated_at": "2026-03-16T22:00:00Z"} for row in rows])


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """Yield the service, the proxy's two addresses (the second signs people in itself), and what trusts them."""
    folder, port, sso_port = tmp_path_factory.mktemp("deployed"), free_port(), free_port()
    nginx, site, authority = installed("nginx"), Site(folder), trustme.CA()
    proxy = {"secret": SECRET, "user_header": "X-Forwarded-User"}
    site.configure(web={"port": site.port, "url": f"https://{HOST}:{port}", "users": USERS, "proxy": proxy})
    site.feed(shift(0, 4))
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(folder / "site.pem")
    authority.configure_trust(trust := ssl.create_default_context())
    (folder / "staff").write_text("viewer:{PLAIN}known to the proxy\n")
    location = documented_location(site.port)
    (folder / "nginx.conf").write_text(NGINX.format(host=HOST, port=port, sso_port=sso_port, location=location))
    with (
        subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process,
        httpx.Client(verify=trust, trust_env=False, timeout=60) as client,
    ):
        try:
            with site.running():
                site.wait_until(lambda: site.get("/healthz"))
                yield site, f"https://{HOST}:{port}", f"https://{HOST}:{sso_port}", client
        finally:
            process.terminate()


def test_a_lead_follows_a_polled_source_through_the_proxy(deployed):
    site, address, _, client = deployed

    def responses():
        people = client.get(f"{address}/api/v1/people", auth=("lead", PASSWORD)).json()["people"]
        return {person["rater_id"]: person["responses"] for person in people}

    site.wait_until(lambda: responses() == {"007": 4})
    with chromium() as browser:
        page = browser.new_page(base_url=address, ignore_https_errors=True)
        page.set_default_timeout(PATIENCE_MS)
        page.clock.install()
        page.goto("/daily")
        page.get_by_label("Name").fill("lead")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("region", name="First against second")).to_contain_text("50.0%")
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]

        page.get_by_role("link", name="Now").click()
        expect(page.get_by_role("heading", name="Feed")).to_contain_text("Fresh")
        page.get_by_role("searchbox").click()
        site.feed(shift(4, 2))
        site.wait_until(lambda: responses() == {"007": 6})
        page.clock.fast_forward(10_000)
        expect(page.get_by_role("row", name="007").get_by_role("cell", name="6", exact=True)).to_be_visible()

        site.platform.rename(site.folder / "elsewhere.duckdb")
        site.wait_until(
            lambda: site.get("/healthz") and "Fresh" not in client.get(address, auth=("lead", PASSWORD)).text
        )
        page.clock.fast_forward(10_000)
        expect(page.get_by_role("heading", name="Feed")).to_contain_text("Unreachable")

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_only_the_proxy_can_say_who_has_signed_in(deployed):
    site, address, sso_address, client = deployed
    claim = {"X-Forwarded-User": "director"}
    assert "<span>viewer</span>" in client.get(sso_address, auth=("viewer", "known to the proxy"), headers=claim).text
    for where in (address, f"http://{HOST}:{site.port}"):
        assert client.get(where, headers=claim).status_code == 401
    assert client.get(address, auth=("director", "not the password")).status_code == 401


def test_a_spreadsheet_program_keeps_ids_as_text(tmp_path):
    ids = {"R0001": "007", "R0002": "=1+1", "R0003": "1E5", "R0004": "José; 3/4", "R0005": "{=2*3}"}
    client = client_of(fill(empty_context(tmp_path), raters=5, per_rater=4, rename=lambda text: ids.get(text, text)))

    def opened(kind, saved_as, *options):
        """Return the file that LibreOffice saves after opening the download."""
        (download := tmp_path / f"scorecard.{kind}").write_bytes(client.get(f"/scorecard.{kind}").data)
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        command = [installed("soffice"), profile, "--headless", *options, "--convert-to", saved_as, "--outdir", "saved"]
        subprocess.run([*command, download], cwd=tmp_path, check=True, capture_output=True, timeout=400)
        return tmp_path / "saved" / f"scorecard.{saved_as.partition(':')[0]}"

    from_workbook = opened("xlsx", "csv:Text - txt - csv (StarCalc):44,34,76")
    rows = list(csv.DictReader(from_workbook.read_text(encoding="utf-8").splitlines()))
    assert {row["rater_id"] for row in rows} == set(ids.values())
    assert empty_context(tmp_path, scorecard={"past": str(from_workbook)}).settings.scorecard.past_of("007")

    from_csv = opened("csv", "ods", "--infilter=CSV:44,34,76,1,,0,true")  # UTF-8, with quoted fields as text
    _, *rows = CalamineWorkbook.from_path(from_csv).get_sheet_by_index(0).to_python()
    assert {row[0] for row in rows} == set(ids.values()) - {"=1+1"} | {"'=1+1"}
    assert {row[3] for row in rows} == {4}, "numbers stay numbers"
