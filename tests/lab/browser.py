# SPDX-License-Identifier: LGPL-2.1-or-later
"""Drives larsd's page inside Cockpit, in headless Chromium. Run scripts that use it with in_browser of cockpit.sh.

    with Browser() as browser:
        browser.log_in("admin")
        browser.become_administrator()
        browser.open_page()
        browser.wait_for_text("host-b")
"""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement

T = TypeVar("T")
Size = Literal["narrow", "wide"]
Theme = Literal["dark", "light"]

PATIENCE_SECONDS = int(os.environ.get("PATIENCE", "90"))
SIZES: dict[Size, tuple[int, int]] = {"narrow": (390, 844), "wide": (1440, 900)}
THEMES: tuple[Theme, ...] = ("dark", "light")
PAGE_FRAME = "iframe[name='cockpit1:localhost/larsd']"
CHROMIUM_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage", "--lang=en-US",
]
# What a live page causes when it redraws an element that is about to be used.
TRANSIENT_ERRORS = (
    exceptions.StaleElementReferenceException,
    exceptions.ElementClickInterceptedException,
    exceptions.ElementNotInteractableException,
)


def find_program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise FileNotFoundError(f"{name} is not on PATH; ./dev test cockpit installs it")
    return path


class Browser:
    """One Chromium with an empty profile. Selectors are CSS, and apply to the frame that was entered last."""

    def __init__(self) -> None:
        self.url = os.environ["COCKPIT_URL"]
        self.password = Path(os.environ["LAB"], "cockpit-password").read_text().strip()
        options = webdriver.ChromeOptions()
        options.binary_location = find_program("chromium")
        for flag in CHROMIUM_FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        options.ignore_local_proxy_environment_variables()
        self.driver = webdriver.Chrome(service=Service(find_program("chromedriver")), options=options)
        self.set_size("wide")

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.quit()

    # --- Waiting ---

    def wait(self, what: str, condition: Callable[[], T | None]) -> T:
        """Returns the condition's first true value. The error says what was awaited, and what was shown instead."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                if value := condition():
                    return value
            except TRANSIENT_ERRORS:
                pass
            time.sleep(0.2)
        raise TimeoutError(f"not within {PATIENCE_SECONDS} s: {what}\nThe frame shows:\n{self.text()}")

    def visible(self, selector: str, text: str = "") -> list[WebElement]:
        """The elements that are shown now, and hold the text."""
        found = self.driver.find_elements(By.CSS_SELECTOR, selector)
        return [element for element in found if element.is_displayed() and text in element.text]

    def find(self, selector: str, text: str = "") -> WebElement:
        return self.wait(f"{selector} shows {text!r}", lambda: self.visible(selector, text))[0]

    def wait_for_text(self, text: str, selector: str = "body") -> None:
        self.find(selector, text)

    def wait_until_gone(self, selector: str, text: str = "") -> None:
        self.wait(f"no {selector} shows {text!r}", lambda: not self.visible(selector, text))

    def text(self) -> str:
        return str(self.run("return document.body.innerText"))

    # --- Acting ---

    def run(self, script: str, *arguments: object) -> Any:
        return self.driver.execute_script(script, *arguments)

    def click(self, selector: str, text: str = "") -> None:
        """Waits until such an element is enabled."""
        def try_click() -> bool:
            enabled = [element for element in self.visible(selector, text) if element.is_enabled()]
            if enabled:
                enabled[0].click()
            return bool(enabled)

        self.wait(f"{selector} with {text!r} can be clicked", try_click)

    def fill(self, selector: str, text: str) -> None:
        """Types over what the field holds."""
        self.find(selector).send_keys(Keys.CONTROL + "a" + Keys.NULL + text)

    # --- Cockpit ---

    def log_in(self, user: str) -> None:
        """Ends any earlier session. The new one has limited access, even for admin."""
        self.driver.get(f"{self.url}/ping")
        self.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
        self.run("localStorage.clear(); localStorage.setItem('superuser:' + arguments[0], 'none')", user)
        self.driver.get(f"{self.url}/larsd")
        self.fill("#login-user-input", user)
        self.fill("#login-password-input", self.password)
        self.click("#login-button")
        self.find(PAGE_FRAME)

    def become_administrator(self) -> None:
        """Turns on administrative access in Cockpit's top bar, and enters the page. Needs a wide window."""
        self.driver.switch_to.default_content()
        self.click("#super-user-indicator button", "Limited access")
        self.fill("[role=dialog] input[type=password]", self.password)
        self.click("[role=dialog] button", "Authenticate")
        self.wait_for_text("Administrative access", "#super-user-indicator")
        self.wait_until_gone("[role=dialog]")
        self.enter_page()

    def open_page(self, fragment: str = "") -> None:
        """Loads /larsd afresh, or /larsd#FRAGMENT, and enters it."""
        self.driver.get("about:blank")
        self.driver.get(f"{self.url}/larsd" + (f"#{fragment}" if fragment else ""))
        self.enter_page()

    def enter_page(self) -> None:
        self.driver.switch_to.default_content()
        self.driver.switch_to.frame(self.find(f"{PAGE_FRAME}[data-loaded]"))

    # --- Looks ---

    def set_size(self, size: Size, height: int | None = None) -> None:
        """A desktop's window or a phone's. A greater height gets a long page into one screenshot."""
        width, usual_height = SIZES[size]
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height or usual_height, "deviceScaleFactor": 1, "mobile": False,
        })

    def set_theme(self, theme: Theme) -> None:
        """Sets the system's preference, which Cockpit follows until its user chooses a style."""
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": theme}],
        })

    def screenshot(self, path: str | Path) -> None:
        """Of the whole window, with Cockpit's own bars."""
        Path(path).write_bytes(self.driver.get_screenshot_as_png())

    def save_screenshots(self, stem: Path) -> None:
        """Saves the page at its full length as STEM-wide-light.png, and likewise narrow and dark."""
        for size in SIZES:
            self.set_size(size)
            self.settle()
            overflow = self.run("return document.documentElement.scrollHeight - innerHeight")
            self.set_size(size, SIZES[size][1] + (0 if self.visible("dialog") else overflow))
            for theme in THEMES:
                self.set_theme(theme)
                self.settle()
                self.screenshot(f"{stem}-{size}-{theme}.png")

    def settle(self) -> None:
        """Waits until the frame has been drawn again."""
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def console_errors(self) -> list[str]:
        """Those since the last call that come from the page's files. Cockpit's own, as at the login, are left out."""
        messages = [str(entry["message"]) for entry in self.driver.get_log("browser")]
        return [message for message in messages if "/larsd/" in message]
