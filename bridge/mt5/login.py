"""Attaching to the terminal, logging in only when that is needed, and saying why either failed."""

import os
from typing import Any

from bridge.mt5.link import Link, Reply, Wine
from bridge.mt5.records import Code, LoginRefusedError, Record
from bridge.terminal.protocol import TerminalLostError
from config.schema import PASSWORD_VARIABLE, TerminalSettings
from core.errors import BarcastError

# In units of `timeout_seconds`. Starting the terminal can take 100 seconds, whatever timeout the package is given.
_LOGIN_WAIT = 3
_LAUNCH_WAIT = 9


def attach(link: Link, settings: TerminalSettings, may_switch_account: bool) -> None:
    """A login can switch Algo Trading off, so the terminal is first taken as it is."""
    path = settings.path and (Wine(settings.wine).to_windows(settings.path) if settings.wine else settings.path)
    # The package refuses None for an argument, so those that are not set are left out.
    secrets = {"server": settings.server, "password": os.environ.get(PASSWORD_VARIABLE)}
    credentials = {name: value for name, value in secrets.items() if value}

    def call(name: str, argument: object, **keywords: Any) -> Reply:
        keywords["timeout"] = round(_LOGIN_WAIT * settings.timeout_seconds * 1000)
        return link.call(name, [argument] if argument else [], keywords, _LAUNCH_WAIT * settings.timeout_seconds)

    reply, has_sent_login = call("initialize", path, portable=settings.portable), False
    if settings.login and reply.value:
        account = link.call("account_info", [], {}, settings.timeout_seconds)
        if account.value is None and account.code <= Code.IPC_FAILED:
            reply = account
        elif account.value is None or (may_switch_account and not is_account(account.value, settings)):
            reply, has_sent_login = call("login", settings.login, **credentials), True
    elif settings.login and reply.code in (Code.NOT_AUTHORISED, Code.IPC_TIMEOUT):
        reply = call("initialize", path, portable=settings.portable, login=settings.login, **credentials)
        has_sent_login = True
    if not reply.value:
        raise _explain(reply, settings, has_sent_login)


def is_account(account: Record, settings: TerminalSettings) -> bool:
    """Whether the settings allow this account."""
    same_server = not settings.server or settings.server.casefold() == account["server"].casefold()
    return same_server and settings.login in (None, account["login"])


def _explain(reply: Reply, settings: TerminalSettings, has_sent_login: bool) -> BarcastError:
    if reply.code == Code.NOT_AUTHORISED and has_sent_login:
        return LoginRefusedError(
            f"The broker refused the login to account {settings.login} ({reply.error}). Check terminal.login and "
            f"terminal.server. Put the password in {PASSWORD_VARIABLE}, or log in once by hand and let the terminal "
            "save it. Then start Barcast again."
        )
    if reply.code == Code.NOT_AUTHORISED:
        return TerminalLostError(
            f"The terminal is not logged in ({reply.error}). Unless the broker is down for maintenance, log in by hand "
            "and let the terminal save the password."
        )
    if reply.code == Code.INVALID_VERSION:  # which passes if the terminal is updating itself
        return TerminalLostError(
            f"The terminal and the MetaTrader5 package do not match ({reply.error}). Update the terminal, and run "
            "`pip install --upgrade MetaTrader5`."
        )
    if reply.code == Code.INVALID_PARAMETERS:
        return BarcastError(f"The MetaTrader5 package refused the settings under `terminal` ({reply.error}).")
    if reply.code == Code.IPC_NOT_STARTED and ("not found" in reply.text or "create failed" in reply.text):
        where = f" in the Wine prefix {Wine(settings.wine).prefix}" if settings.wine else ""
        what = f"could not be started from {settings.path}" if settings.path else "was not found"
        return BarcastError(
            f"MetaTrader 5 {what}{where} ({reply.error}). Install it, and set terminal.path to the full path of its "
            "terminal64.exe."
        )
    return TerminalLostError(
        f"The terminal is not answering ({reply.error}). Start it by hand, close any dialog, and see that it logs in. "
        "If it is running, set terminal.path to its terminal64.exe, and run it as the same user as Barcast."
    )
