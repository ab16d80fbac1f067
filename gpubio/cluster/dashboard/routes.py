"""gpubio's page on Dask's dashboard."""

from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

from distributed import Scheduler
from tornado import httputil, web

from gpubio.cluster.balancer import Balancer

# The dashboard has no log-in, so it binds loopback. Nor may other sites, open in a browser here, read it.
_LOCAL_NAMES = ("localhost", "127.0.0.1")
SETTINGS = {
    "distributed.scheduler.http.routes": [  # Dask's own, without its proxy to the workers
        "distributed.http.scheduler.prometheus",
        "distributed.http.scheduler.info",
        "distributed.http.scheduler.json",
        "distributed.http.health",
        "distributed.http.statics",
    ],
}
_FILES = {"": ("page.html", "text/html"), ".js": ("page.js", "text/javascript"), ".css": ("page.css", "text/css")}


class _File(web.RequestHandler):
    def get(self, suffix: str | None) -> None:
        name, kind = _FILES[suffix or ""]
        self.set_header("Content-Type", f"{kind}; charset=utf-8")
        self.set_header("Content-Security-Policy", "default-src 'self'")
        self.write(files(__package__).joinpath("page", name).read_bytes())


class _Status(web.RequestHandler):
    def initialize(self, balancer: Balancer) -> None:
        self._balancer = balancer

    def get(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.write(self._balancer.status())


def add_page(scheduler: Scheduler, balancer: Balancer) -> str:
    """Add the page, and a link to it on Dask's own. Returns its URL."""
    from distributed.dashboard.scheduler import template_variables

    application = scheduler.http_application
    routes: list[Any] = [(r"/gpubio(\.js|\.css)?", _File), (r"/gpubio\.json", _Status, {"balancer": balancer})]
    application.add_handlers(r".*", routes)
    template_variables(scheduler)["pages"].insert(1, "gpubio")

    find_handler = application.find_handler

    def find_for_local_names(request: httputil.HTTPServerRequest, **options: Any) -> Any:
        origin = urlsplit(request.headers.get("Origin", "//localhost")).hostname
        if request.host_name in _LOCAL_NAMES and origin in _LOCAL_NAMES:
            return find_handler(request, **options)
        return application.get_handler_delegate(request, web.ErrorHandler, {"status_code": 403})

    application.find_handler = find_for_local_names
    return f"http://127.0.0.1:{scheduler.http_server.port}/gpubio"
