from tests.web.chromium import browser  # noqa: F401
