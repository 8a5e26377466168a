"""The command line, the HTTP service, its store and jobs, and the hosts."""

DEFAULT_PORT = 9090
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
