"""The sign-in page, and signing out."""

from flask import Blueprint, g, redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import TooManyRequests, Unauthorized

from monitor.web.guards import next_page
from monitor.web.rendering import render
from monitor.web.sign_in import COOKIE

sign_in_pages = Blueprint("sign_in", __name__)


def ask_to_sign_in() -> ResponseReturnValue:
    """Send a browser to the sign-in page, and ask a program for HTTP Basic."""
    if "text/html" in request.accept_mimetypes.values():
        wanted = request.full_path.removesuffix("?") if request.method == "GET" else None
        return redirect(url_for("sign_in.form", next=wanted), 303)
    challenge = WWWAuthenticate("basic", {"realm": "rater-monitor", "charset": "UTF-8"})
    raise Unauthorized("Sign in with a name and password from [web.users].", www_authenticate=challenge)


@sign_in_pages.get("/sign-in")
def form() -> ResponseReturnValue:
    return (
        render("sign_in.html", problem=None)
        if g.settings.web.users
        else redirect(next_page(url_for("pages.overview")), 303)
    )


@sign_in_pages.post("/sign-in")
def sign_in() -> ResponseReturnValue:
    settings, name = g.settings.web, request.form.get("name", "").strip()
    try:
        if not g.sign_ins.check(settings, name, request.form.get("password", "")):
            return render("sign_in.html", problem="The name or the password is wrong."), 403
    except TooManyRequests as refusal:
        return render("sign_in.html", problem=refusal.description), 429, {"Retry-After": str(refusal.retry_after)}
    g.sign_ins.end()
    response = redirect(next_page(url_for("pages.overview")), 303)
    is_secure = request.headers.get("Origin", settings.address).startswith("https:")
    response.set_cookie(COOKIE, g.sign_ins.start(settings, name), httponly=True, samesite="Lax", secure=is_secure)
    return response


@sign_in_pages.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    g.sign_ins.end()
    response = redirect(url_for("sign_in.form"), 303)
    response.delete_cookie(COOKIE)
    return response
