import json
import logging

import pytest
import structlog
from pydantic import BaseModel, SecretStr

from monitor._util.logs import configure_logs, describe_error, keep_secret
from monitor.settings import PluginChoice, Settings

URL = "http://127.0.0.1/services/T000/B000/s3cr3t-t0ken"
PASSWORD = "s3cr3t \\ 'word'"


class Mail(BaseModel):
    password: SecretStr


@pytest.fixture(autouse=True)
def secrets():
    keep_secret(Settings(health={"heartbeat_url": URL}, channels={"mail": PluginChoice("x", Mail(password=PASSWORD))}))
    handlers = logging.root.handlers[:]
    yield
    structlog.reset_defaults()
    logging.root.handlers[:] = handlers


@pytest.mark.parametrize("style", ["text", "json"])
def test_secrets_are_masked_in_events_tracebacks_and_libraries_logs(capsys, style):
    configure_logs("debug", style)
    try:
        raise ValueError(f"cannot reach {URL}")
    except ValueError:
        structlog.get_logger().exception("failed", password=PASSWORD, nested={"with": [PASSWORD]})
        logging.getLogger("library").exception("POST %s", "/services/T000/B000/s3cr3t-t0ken")
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.count("ValueError: cannot reach") == 2
    assert "s3cr3t" not in output.err


def test_errors_are_masked():
    assert describe_error(OSError(f"{PASSWORD} was refused")) == "OSError: ********** was refused"


@pytest.mark.parametrize("style", ["text", "json"])
def test_an_event_is_one_line_whatever_a_rater_is_called(capsys, style):
    configure_logs("info", style)
    structlog.get_logger().debug("unseen")
    structlog.get_logger().info("refitted", rater="R1\n\x1b[2Jforged")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.isprintable()
    assert style == "text" or json.loads(line)["rater"] == "R1\n\x1b[2Jforged"
