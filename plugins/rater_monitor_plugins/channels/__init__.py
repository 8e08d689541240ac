"""The built-in channels. Each imports its client library only when it sends."""

from monitor.api import Register, hookimpl
from rater_monitor_plugins.channels.apprise import Apprise, AppriseSettings
from rater_monitor_plugins.channels.console import Console
from rater_monitor_plugins.channels.mail import Email, EmailSettings
from rater_monitor_plugins.channels.slack import Slack, SlackSettings
from rater_monitor_plugins.channels.webhook import Webhook, WebhookSettings


@hookimpl
def register_channels(register: Register) -> None:
    register("apprise", Apprise, AppriseSettings)
    register("console", Console)
    register("email", Email, EmailSettings)
    register("slack", Slack, SlackSettings)
    register("webhook", Webhook, WebhookSettings)
