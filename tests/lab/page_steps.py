# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a user does on larsd's page, step by step, for the tests that source cockpit.sh.

    page_steps.py STEPS REPLIES SCREENSHOTS

It keeps one browser open. A step's name and its arguments come through the named pipe STEPS, one a line, and "ok" or
the failure goes back through REPLIES. SCREENSHOTS is a directory, or empty.
"""

import re
import sys
import time
import traceback
from pathlib import Path

from browser import THEMES, Browser
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.select import Select

BUTTON_ON = "button[aria-disabled=false]"
BUTTON_OFF = "button[aria-disabled=true]"
TAB_STOPS_MAX = 30
# The page checks a plan again if it is confirmed later than this.
PLAN_HOLDS_SECONDS = 5.1


class Steps:
    def __init__(self, browser: Browser, screenshots: str) -> None:
        self.browser = browser
        self.screenshots = screenshots

    # --- What the steps share ---

    def look(self, name: str) -> None:
        """Checks that the screen fits a phone, and saves pictures of it if those are wanted."""
        browser = self.browser
        browser.set_size("narrow")
        browser.wait(f"{name} needs no scrolling sideways", lambda: bool(browser.run(
            "return innerWidth < 400 && [document.documentElement, ...document.querySelectorAll('.dialog-body')]"
            ".every(box => box.scrollWidth <= box.clientWidth)")))
        if self.screenshots:
            Path(self.screenshots).mkdir(parents=True, exist_ok=True)
            browser.save_screenshots(Path(self.screenshots, name))
        browser.set_size("wide")

    def go(self, fragment: str) -> None:
        """Without loading the page again. A dialog that a failed step has left open is closed."""
        self.browser.run("document.querySelector('dialog').close(); location.hash = arguments[0]", fragment)

    def tile(self, vm: str, host: str = "") -> WebElement:
        def find() -> WebElement | None:
            tiles = self.browser.visible(f"[aria-label^='VMs of {host}'] .tile")
            return next((tile for tile in tiles if tile.accessible_name.startswith(f"{vm}: ")), None)

        self.go("/")
        return self.browser.wait(f"a tile of {vm} on {host or 'any host'}", find)

    def open_vm(self, vm: str) -> None:
        self.tile(vm).click()
        self.browser.wait_for_text(vm, "h1")

    def open_host(self, host: str) -> None:
        self.go("/")
        self.browser.click(".host h3 a", host)
        self.browser.wait_for_text(host, "h1")

    def press(self, label: str) -> None:
        self.browser.click(f"main {BUTTON_ON}", label)

    def confirm(self, label: str) -> None:
        self.browser.click(f"dialog footer {BUTTON_ON}", label)
        self.browser.wait_until_gone("dialog")

    def close_dialog(self) -> None:
        self.type(Keys.ESCAPE)
        self.browser.wait_until_gone("dialog")

    def type(self, keys: str) -> None:
        ActionChains(self.browser.driver).send_keys(keys).perform()

    def tab_to(self, text: str) -> None:
        for _ in range(TAB_STOPS_MAX):
            self.type(Keys.TAB)
            if self.browser.run("return document.activeElement.textContent") == text:
                return
        raise AssertionError(f"the Tab key doesn't reach {text!r}")

    # --- Reading ---

    def log_in(self, user: str) -> None:
        self.browser.log_in(user)
        self.browser.open_page()

    def see_vm_on(self, host: str, vm: str) -> None:
        self.tile(vm, host)

    def see_fleet(self, *hosts_and_vms: str) -> None:
        for host, vm in zip(hosts_and_vms[::2], hosts_and_vms[1::2]):
            self.see_vm_on(host, vm)
        self.browser.wait_for_text("All is well")
        self.browser.wait_for_text("5 VMs on 3 hosts")

        large, small = (self.tile(vm).rect for vm in ("db", "mail"))
        ratio = large["width"] * large["height"] / (small["width"] * small["height"])
        assert 1.9 < ratio < 2.1, f"db has twice the memory of mail, but {ratio} times the area"
        assert "life-2" in self.tile("db").get_attribute("class"), "a life of three hours has the colour for hours"
        assert "guess" in self.tile("mail").get_attribute("class"), "a life with no history is marked as a guess"

        backgrounds = set()
        for theme in THEMES:
            self.browser.set_theme(theme)
            self.browser.find("html.dark" if theme == "dark" else "html:not(.dark)")
            backgrounds.add(self.browser.find("body").value_of_css_property("background-color"))
        assert len(backgrounds) == 2, "the page follows Cockpit's theme"
        self.look("fleet")

    def see_name_as_text(self, vm: str) -> None:
        self.open_vm(vm)
        assert self.browser.find("h1").text == vm
        self.browser.wait_for_text("unknown (no history yet)")
        self.browser.wait_for_text("Started")
        assert not self.browser.visible(".chart"), "a VM with no history has no curve"
        assert self.browser.run("return document.images.length") == 0
        self.look("vm-without-history")

    def see_vm(self, vm: str, host: str) -> None:
        self.open_vm(vm)
        self.browser.wait_for_text(host, "nav")
        self.browser.wait_for_text("Stays", ".answer")
        self.browser.wait_for_text("The chance that it still runs", ".chart")
        self.browser.wait_for_text("another host has checked it")
        self.browser.wait_for_text("A live move of about", "table")
        self.browser.wait_for_text("3h", "dd")
        self.look("vm")

    def see_vm_end(self, host: str) -> None:
        self.browser.wait_for_text(f"It no longer runs on {host}")
        self.browser.wait_for_text(f"Ended on {host}")
        self.look("vm-ended")

    def see_savings(self) -> None:
        self.go("/")
        self.browser.click(".tabs a", "Savings")
        self.browser.wait_for_text("What acting would have saved and cost")
        self.browser.wait_for_text("EUR", ".figure")
        self.browser.wait_for_text("Had larsd acted", ".chart")
        assert len(self.browser.visible(".strip")) == 3
        self.browser.wait_for_text("MigrationCost=15min", "pre")

        dearest = self.browser.visible("table label")[-1]
        dearest.click()
        assert "15min" not in dearest.text
        self.browser.wait_for_text(f"MigrationCost={dearest.text}", "pre")
        self.look("savings")

    # --- Privileges ---

    def find_buttons_off(self) -> None:
        self.open_host("host-b")
        self.browser.wait_for_text("You can see everything, but the buttons are off")
        assert [button.text for button in self.browser.visible(f"main {BUTTON_ON}")] == ["Show the plan of a drain"]
        self.look("host")

        self.browser.click(BUTTON_OFF, "Drain")
        self.browser.wait_for_text("This needs administrative access", "dialog")
        self.look("button-off")
        self.close_dialog()

        self.press("Show the plan of a drain")
        self.browser.wait_for_text("Moves to host-", "dialog")
        self.browser.click(f"dialog {BUTTON_OFF}", "Drain")
        self.browser.wait_for_text("You can't start this drain", "dialog")
        self.close_dialog()

    def pause_only_this_host(self) -> None:
        self.browser.open_page("/host/host-b")
        self.browser.wait_for_text("Some buttons are off for you")
        self.browser.find(BUTTON_OFF, "Pause moves")
        self.open_host("host-a")
        self.browser.find(BUTTON_OFF, "Drain")
        self.press("Pause moves")
        self.confirm("Pause")
        self.browser.find(BUTTON_OFF, "Resume moves")

    def become_administrator(self) -> None:
        self.log_in("admin")
        self.browser.find(BUTTON_OFF, "Pause all moves")
        self.browser.become_administrator()
        self.browser.find(BUTTON_ON, "Pause all moves")
        self.browser.wait_until_gone(".alert", "buttons are off")

    # --- A VM ---

    def be_refused_a_move(self, vm: str, cause: str) -> None:
        self.open_vm(vm)
        self.browser.wait_for_text("It can't move now")
        self.look("vm-pinned")
        self.press("Move")
        self.browser.wait_for_text(cause, "dialog .alert.error")
        Select(self.browser.find("dialog select")).select_by_value("host-c")
        self.browser.wait_for_text(f"{vm} can't move to host-c", "dialog")
        self.browser.wait_for_text(cause, "dialog .alert.error")
        self.browser.find(f"dialog {BUTTON_OFF}", "Move")
        self.look("move-refused")
        self.close_dialog()

    def edit_settings(self, vm: str) -> None:
        self.open_vm(vm)
        self.press("Edit")
        Select(self.browser.find("dialog [name=Pin]")).select_by_value("")
        self.browser.fill("dialog [name=Priority]", "urgent")
        self.browser.click(f"dialog {BUTTON_ON}", "Save")
        self.browser.wait_for_text("urgent", "dialog .alert.error")
        self.look("settings")

        self.browser.fill("dialog [name=Priority]", "7")
        self.confirm("Save")
        self.browser.wait_for_text("Priority", "dt")
        self.browser.wait_until_gone("dt", "Pin")

    def begin_move(self, vm: str, host: str) -> None:
        self.open_vm(vm)
        self.press("Move")
        Select(self.browser.find("dialog select")).select_by_value(host)
        self.browser.wait_for_text(f"{vm} can move to {host}", "dialog")
        self.browser.wait_for_text("It keeps running while its memory is copied", "dialog")
        self.look("move")
        self.confirm("Move")

    def cancel_move(self, vm: str) -> None:
        def progress() -> int:
            found = re.search(r"(\d+)%", self.browser.find(".moves").text)
            return int(found[1]) if found else 0

        self.go("/")
        earlier = self.browser.wait("the move makes progress", progress)
        self.browser.wait("the move makes more progress", lambda: progress() > earlier)
        self.look("fleet-moving")
        self.press("Cancel")
        self.look("cancel")
        self.confirm("Cancel the move")
        self.browser.wait_for_text(f"The move of {vm} was cancelled", ".notice")
        self.browser.wait_until_gone(".moves")

    def see_move_in_history(self, vm: str, source: str, target: str) -> None:
        self.open_vm(vm)
        self.browser.wait("the cancelled move and the one that was made are listed, once each",
                          lambda: len(self.browser.visible("td", f"Move from {source} to {target}")) == 2)
        self.look("vm-moved")

    # --- A host ---

    def see_drain_plan(self, host: str, restarted_vm: str, pinned_vm: str) -> None:
        self.open_host(host)
        self.press("Drain")
        self.browser.wait_for_text(f"1 VM can't move, so {host} won't become empty", "dialog")
        assert "Is shut down, and boots on host-" in self.browser.find("dialog tr", restarted_vm).text
        assert "Pin=" in self.browser.find("dialog tr", pinned_vm).text
        self.look("drain-plan")

        fallback = Select(self.browser.visible("dialog select")[1])
        fallback.select_by_value("save")
        self.browser.wait_for_text("1 VM will be stopped", "dialog")
        fallback.select_by_value("none")
        self.browser.wait_for_text("won't become empty", "dialog")

    def see_changed_plan(self, vm: str) -> None:
        time.sleep(PLAN_HOLDS_SECONDS)
        self.browser.click(f"dialog {BUTTON_ON}", "Drain anyway")
        self.browser.wait_for_text("Things have changed since you looked", "dialog")
        assert "Moves to host-" in self.browser.find("dialog tr", vm).text

    def confirm_blocked_drain(self, host: str, pinned_vm: str) -> None:
        self.confirm("Drain anyway")
        self.browser.wait_for_text("Drain: blocked", "h2")
        self.browser.wait_for_text("Has moved to host-", "tr")
        self.look("drain-blocked")
        self.go("/")
        assert host in self.browser.find(".attention .alert", pinned_vm).text
        self.look("fleet-drain-blocked")
        self.open_host(host)

    def see_drain_end(self) -> None:
        self.browser.wait_for_text("Drain: done", "h2")
        self.browser.wait_for_text("No VM runs here")

    def undrain(self, host: str) -> None:
        self.open_host(host)
        self.press("Undrain")
        self.browser.click("dialog label", "licences")
        self.look("undrain")
        self.confirm("Undrain")
        self.browser.wait_until_gone(".badge", "Maintenance")

    def pause_all_by_keyboard(self) -> None:
        self.tile("web")
        self.browser.run("document.querySelector('h1').focus()")
        self.tab_to("Pause all moves")
        self.type(Keys.ENTER)
        self.browser.wait_for_text("Pause moves on 3 hosts?", "dialog")
        self.look("pause")
        self.tab_to("Pause")
        self.type(Keys.ENTER)
        self.browser.wait_for_text("Moves are paused on 3 hosts", ".attention")
        self.browser.wait("every host is shown as paused", lambda: len(self.browser.visible(".badge", "Paused")) == 3)

        # The arrows go from tile to tile, and the focus outlasts the updates of the page.
        self.tab_to("host-b")
        self.type(Keys.TAB + Keys.ARROW_RIGHT)
        self.browser.wait_until_gone(".notice")
        self.type(Keys.ENTER)
        self.browser.wait_for_text("licences", "h1")

    def resume_all(self) -> None:
        self.go("/")
        self.press("Resume all moves")
        self.confirm("Resume")
        self.browser.wait_until_gone(".badge", "Paused")

    def see_roll(self, stage: str, host: str) -> None:
        self.go("/")
        self.browser.wait_for_text("Roll: under way, with 0 of 1 host done")
        assert host in self.browser.find("dl", stage).text
        self.look("roll")

    def see_roll_end(self) -> None:
        self.browser.wait_for_text("is done, with 1 host")

    # --- Trouble ---

    def see_cut_link(self, near: str, far: str) -> None:
        self.go("/")
        self.browser.wait_for_text(f"{near} has no link to {far}, although both are up", ".attention")
        self.browser.wait_until_gone(".host.down")
        self.browser.wait_until_gone("button", "Recover")

    def see_all_well(self) -> None:
        self.browser.wait_for_text("All is well")

    def see_dead_host(self, host: str, vm: str) -> None:
        self.go("/")
        self.browser.wait_for_text(host, ".host.down")
        self.browser.wait_for_text("larsctl recover", ".attention")
        assert len(self.browser.visible(".attention .alert", host)) == 1, "both peers report it, and it is shown once"
        assert not self.browser.visible(".alert", "All is well")
        self.look("fleet-dead-host")
        self.open_host(host)
        self.browser.wait_for_text("it may still be running there", "tr")
        self.look("dead-host")

        self.go("/")
        self.browser.fill("input[type=search]", vm)
        self.browser.wait_for_text(f"last seen on {host}", ".matches")
        self.browser.fill("input[type=search]", Keys.BACKSPACE)
        self.open_host(host)
        self.browser.click("td a", vm)
        self.browser.wait_for_text(f"Its host {host} doesn't answer", ".answer")
        self.open_host(host)

    def recover(self, host: str, vm: str) -> None:
        self.press("Recover its VMs")
        self.browser.wait_for_text("This host has no FenceCommand=", "dialog")
        self.browser.find("dialog tr", vm)
        self.browser.find(f"dialog {BUTTON_OFF}", "Recover")
        self.look("recover-without-fence")
        self.browser.click("dialog label", f"the power of {host} is off")
        self.browser.wait_for_text("larsd takes your word", "dialog")
        assert "Boots on host-" in self.browser.find("dialog tr", vm).text
        self.look("recover")
        self.confirm("Recover")
        self.browser.wait_for_text("Recovery: done", "h2")
        self.look("recovered")

    def see_host_return(self, host: str) -> None:
        self.go("/")
        self.browser.wait_until_gone(".host.down")
        self.browser.wait("its load is shown", lambda: "vCPUs" in self.browser.find(".host", host).text)

    def see_older_host(self, host: str, version: str, vm: str) -> None:
        self.tile(vm, host)
        self.browser.wait_for_text(f"{host} runs larsd {version}", ".attention")
        assert not self.browser.visible(".alert", "All is well")
        self.open_host(host)
        self.browser.wait_for_text(vm, "tr")
        self.open_vm(vm)
        self.browser.wait_for_text("too old to list them")
        self.browser.wait_for_text("Started")
        self.browser.wait_for_text("A live move of about", "table")
        self.look("vm-on-older-host")

    def see_larsd_stopped(self) -> None:
        self.browser.wait_for_text("larsd is not running on this host")
        self.browser.wait_for_text("systemctl start larsd")
        self.look("stopped")

    def see_no_peers(self) -> None:
        self.browser.wait_for_text("on 1 host")
        self.browser.wait_for_text("peer", ".attention")
        self.look("no-peers")

    def finish(self) -> None:
        errors = self.browser.console_errors()
        assert not errors, "\n".join(errors)


def serve(steps_pipe: str, replies_pipe: str, screenshots: str) -> None:
    with Browser() as browser:
        steps = Steps(browser, screenshots)
        name = ""
        while name != "finish":
            name, *arguments = Path(steps_pipe).read_text().splitlines()
            try:
                getattr(steps, name)(*arguments)
                reply = "ok"
            except Exception:  # The shell counts the failure, and goes on with its next check.
                reply = "\n".join([traceback.format_exc(), *set(browser.console_errors())])
            Path(replies_pipe).write_text(reply)


if __name__ == "__main__":
    serve(*sys.argv[1:])
