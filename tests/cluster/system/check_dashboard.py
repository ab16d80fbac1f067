"""The dashboard in headless Chromium. It leaves its screenshots in build/screenshots/."""

import getpass
import os
import re
import time

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import gpubio
from benchmarks.cluster_rig import ROOT, simulate, uneven_costs
from gpubio.cluster.connection import session
from gpubio.errors import InputError
from gpubio.execution import Execution
from tests.cluster.jobs import until

MARKUP = "<img src=x onerror=window.ran=1>"
LEAST_CONTRAST = """
const light = (colour) => colour.match(/\\d+/g).slice(0, 3).map((x) => (x / 255) ** 2.2)
  .reduce((sum, x, i) => sum + x * [0.2126, 0.7152, 0.0722][i], 0.05);
const paper = light(getComputedStyle(document.body).backgroundColor);
const inks = [...document.querySelectorAll("th, td div, nav a")].map((x) => light(getComputedStyle(x).color));
return Math.min(...inks.map((ink) => Math.max(ink / paper, paper / ink)));
"""
QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


@pytest.fixture
def browser(peer, tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = peer("chromium")
    flags = ["headless", "no-first-run", "window-size=700,900", f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *(f"disable-{name}" for name in QUIET)]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(peer("chromedriver"))) as driver:
        yield driver


def rows(browser, table):
    script = "return [...document.getElementById(arguments[0]).rows].map(r => [...r.cells].map(c => c.innerText))"
    return browser.execute_script(script, table)


def keep_screenshot(browser, name):
    (folder := ROOT / "build/screenshots").mkdir(parents=True, exist_ok=True)
    assert browser.save_screenshot(folder / name)


def test_the_page_shows_workers_and_jobs_with_their_names_as_text(rig, browser):
    rig.start_scheduler("--dashboard-port", 0)
    page = rig.status()["dashboard"]
    browser.get(page)
    until(lambda: rows(browser, "workers") == [["No worker has joined."]])
    for name, speed in (("server", 100), ("laptop", 20), (MARKUP, 2)):
        rig.start_worker(name, speed)
    rig.wait_for_workers()

    with session(rig.address, label=f"{MARKUP} job") as connected:
        client, costs = connected.client, uneven_costs(2000, 122 * 200)
        client.compute(gpubio.map_chunks(simulate, [1, 2], cost=[1, 2], workers="laptop", device="cpu")).result()
        running = client.compute(gpubio.map_chunks(simulate, costs, cost=costs))
        until(lambda: (job := rows(browser, "jobs")[0])[0] == "2" and float(job[4].partition("%")[0]) > 3)

        (board, laptop, server), (job, earlier) = rows(browser, "workers"), rows(browser, "jobs")
        assert [worker[0].splitlines()[0] for worker in (board, laptop, server)] == [MARKUP, "laptop", "server"]
        assert rig.status()["workers"][2]["device"] in server[0]
        speeds = [float(re.search(r": ([\d.]+) units a second", row[2])[1]) for row in (server, laptop)]
        assert speeds[0] > 2 * speeds[1] and float(server[3][:-1]) > float(laptop[3][:-1])
        assert (job[1], job[3]) == (f"{MARKUP} job", "running") and re.search(r" min \d+ s left", job[5])
        assert getpass.getuser() in job[2]
        assert earlier[1].endswith("on laptop, CPU only") and earlier[3] == "done"
        assert re.fullmatch(r"100.0%\nsimulate.*: 2 of 2", earlier[4])

        name = "document.querySelector('#jobs .name')"
        browser.execute_script(f"getSelection().selectAllChildren({name})")
        rig.workers["laptop"].kill()
        until(lambda: rows(browser, "workers")[-1][1].startswith("lost\n"))
        assert re.fullmatch(r"\d+ simulate.* tasks? of job 2 redone", rows(browser, "workers")[-1][2])
        assert browser.execute_script("return getSelection().toString()") == f"{MARKUP} job"

        with pytest.raises(InputError), Execution(scheduler=rig.address, input="genes.fasta").active("dnadist"):
            for _ in range(3):
                gpubio.map_chunks(abs, [1, 2]).compute()
            raise InputError(f"genes.fasta, line 7: {MARKUP}")
        until(lambda: rows(browser, "jobs")[0][3] == "failed")
        failed, *others = rows(browser, "jobs")
        assert failed[1] == f"dnadist\ngenes.fasta\ngenes.fasta, line 7: {MARKUP}" and len(others) == 2
        assert re.fullmatch(r"abs.*: 6 of 6", failed[4])

        for scheme in ("light", "dark"):
            feature = {"name": "prefers-color-scheme", "value": scheme}
            browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
            keep_screenshot(browser, f"gpubio-{scheme}.png")
            assert browser.execute_script(LEAST_CONTRAST) > 4.5
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth && innerWidth <= 700")
        assert not browser.find_elements(By.TAG_NAME, "img") and browser.execute_script("return window.ran") is None

        browser.set_window_size(1400, 760)
        browser.find_element(By.LINK_TEXT, "Status").click()
        names = "return [...Bokeh.documents[0]._all_models.values()].flatMap(m => [...(m.data?.name ?? [])])"
        until(lambda: browser.execute_script("return window.Bokeh?.documents?.length"))
        until(lambda: "simulate" in browser.execute_script(names))
        keep_screenshot(browser, "status.png")
        browser.find_element(By.LINK_TEXT, "Gpubio").click()
        until(lambda: browser.current_url == page and rows(browser, "jobs"))
        running.cancel()
        until(lambda: rows(browser, "jobs")[1][3] == "cancelled")
        cancelled = rows(browser, "jobs")[1]
        time.sleep(2.5)
        assert rows(browser, "jobs")[1] == cancelled

    rig.scheduler.kill()
    until(browser.find_element(By.ID, "problem").is_displayed)
