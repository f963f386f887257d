"""One service, such as a Telegram chat or a mailbox. Apprise is used here alone."""

import re

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from apprise.conversion import convert_between

from bridge.reporting.alerts.notifications import Message
from config.monitoring import SecretUrl
from core.errors import BarcastError

# Otherwise Apprise sends from a pool of threads, and Python waits for those at exit, hung or not.
_ASSET = AppriseAsset(app_id="Barcast", app_desc="Barcast", async_mode=False, service_timeout=0, interpret_emojis=False)
_ALWAYS_MARKDOWN = ("Discord", "Fluxer", "Guilded", "Mattermost", "Zulip")  # even in what is sent as plain text
_TITLE_MARKUP = 20  # the characters that Apprise puts around a title that it moves into the body


class Service:
    def __init__(self, url: SecretUrl, number: int) -> None:
        self._url = url
        self._plugin = self._load()
        self.name = f"{self._plugin.service_name} (URL {number})"
        self.has_many_recipients = len(self._plugin) > self._plugin.retry + 1  # its length counts each try

    def fits(self, message: Message) -> bool:
        plugin, text = self._plugin, self._body(message)
        if plugin.title_maxlen <= 0 or plugin.overflow_amalgamate_title:
            text = f"{message.title}{' ' * _TITLE_MARKUP}\n{text}"
        # Escapes count towards a limit, except for HTML's.
        if (form := plugin.resolve_format(NotifyFormat.TEXT)) != NotifyFormat.HTML:
            text = convert_between(NotifyFormat.TEXT, form, text)  # type: ignore[no-untyped-call]
            text = plugin.dialect_convert(text, form)
        is_too_tall = 0 < plugin.body_max_line_count <= text.count("\n")
        return not is_too_tall and not 0 < plugin.body_maxlen < len(text.encode()) + text.count("\n")

    def send(self, message: Message) -> str:
        """Return why it failed, or "". Apprise's own words may quote the URL, so only a status code is kept."""
        # A new plugin, since a hung try may still be using the last one.
        sender = Apprise(self._load(), asset=_ASSET)
        with sender.notify(self._body(message), message.title, NotifyType(message.tone), NotifyFormat.TEXT) as result:
            if result:
                return ""
            code = re.search(r"error[=:] ?([1-5]\d\d)\b", " ".join(entry.message for entry in result.logs()))
        cause = f"It answered with HTTP status {code[1]}." if code else "It cannot be reached, or it said no."
        return f"{cause} Check the URL and the network."

    def _body(self, message: Message) -> str:
        plugin = self._plugin
        if plugin.service_name in _ALWAYS_MARKDOWN and plugin.resolve_format(NotifyFormat.TEXT) == NotifyFormat.TEXT:
            return re.sub(r"[\\*_~`|\[]|^[#>-]", r"\\\g<0>", message.body, flags=re.MULTILINE)
        return message.body

    def _load(self) -> NotifyBase:
        try:
            plugin = Apprise.instantiate(self._url.get_secret_value(), asset=_ASSET)
        except Exception:  # its text may hold the URL
            plugin = None
        if plugin is None:
            raise BarcastError(
                "is not one that Apprise can use. Check its scheme and its parts against Apprise's page for the "
                "service, and write a / ? # or @ in a password as %2F %3F %23 or %40."
            )
        return plugin
