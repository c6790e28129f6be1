"""HTTP's basic login, which pip, uv, Poetry and browsers can all send."""

import base64
import hmac

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class RequireLogin:
    """Lets through only requests with the login. With no login set, that is none of them."""

    def __init__(self, app: ASGIApp, login: str | None) -> None:
        self._app, self._token = app, base64.b64encode(login.encode()) if login else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def unshared(message: Message) -> None:
            if message["type"] == "http.response.start":  # no proxy may keep the answer
                headers = MutableHeaders(scope=message)
                headers["Cache-Control"] = f"private, {headers.get('Cache-Control', 'no-cache')}"
            await send(message)

        scheme, _, token = Headers(scope=scope).get("Authorization", "").partition(" ")
        if not self._token:
            answer: ASGIApp = PlainTextResponse("This index has no serve.login set.", 403)
        elif scheme.lower() == "basic" and hmac.compare_digest(token.strip().encode(), self._token):
            answer = self._app
        else:
            challenge = {"WWW-Authenticate": 'Basic realm="builder"'}
            answer = PlainTextResponse("This needs the index's login.", 401, challenge)
        await answer(scope, receive, unshared)
