"""Calls a channel plugin, so that neither its exceptions, its secrets nor its hanging reach anyone else."""

from datetime import UTC, datetime

from monitor._util.logs import describe_error, keep_secret, mask
from monitor._util.threads import TimedOut, call_with_timeout
from monitor.delivery.messages import new_message
from monitor.loading.plugins import Plugins
from monitor.records.messages import Channel, DeliveryError, Message, Notice, one_line
from monitor.settings import Settings

LONGEST_REASON = 500
Outcome = DeliveryError | None


class Sender:
    def __init__(self, settings: Settings, plugins: Plugins, name: str) -> None:
        self.name, self.choice = name, settings.channels.get(name)
        self._plugin = plugins.of("channel").get(self.choice.kind) if self.choice else None
        self.seconds_between: float = getattr(self._plugin and self._plugin.implementation, "seconds_between", 0)
        self._idle_channel: Channel | None = None
        keep_secret(self.choice)

    def send(self, message: Message) -> Outcome:
        """Return how the send failed, if it did. It may hang, so call it with a timeout."""
        if self.choice is None or self._plugin is None:
            return DeliveryError("it is no longer in the settings", permanent=True)
        # An instance that still hangs on one message is not given another.
        channel, self._idle_channel = self._idle_channel, None
        try:
            channel = channel or self._plugin.implementation(self.choice.settings)
            channel.send(message)
        except DeliveryError as error:
            return DeliveryError(
                _brief(mask(str(error))),
                permanent=error.permanent,
                retry_after=error.retry_after,
                reached=error.reached,
            )
        except BaseException as error:
            return DeliveryError(_brief(describe_error(error)))
        finally:
            self._idle_channel = channel
        return None


def send_directly(settings: Settings, plugins: Plugins, channel: str, message: Message) -> str | None:
    """Try once, without the store. Return why it failed, if it did."""
    sender = Sender(settings, plugins, channel)
    try:
        failure = call_with_timeout(lambda: sender.send(message), settings.alerting.send_timeout_seconds)
    except TimedOut as late:
        return str(late)
    return None if failure is None else str(failure)


def send_test_message(settings: Settings, plugins: Plugins, channel: str) -> str | None:
    """Return why the test failed, if it did."""
    notice = Notice(heading="rater-monitor", text=f"The channel {channel} works. There is nothing to do.")
    return send_directly(settings, plugins, channel, new_message("test", [notice], datetime.now(UTC)))


def _brief(reason: str) -> str:
    return one_line(reason[:LONGEST_REASON])
