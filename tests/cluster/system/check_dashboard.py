"""The dashboard in headless Chromium. It leaves its screenshots in build/screenshots/."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import gpubio
from benchmarks.cluster_rig import ROOT, simulate, uneven_costs
from gpubio.cluster.connection import session
from tests.cluster.jobs import until

MARKUP = "<img src=x onerror=window.ran=1>"
QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


@pytest.fixture
def browser(peer, tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = peer("chromium")
    flags = ["headless", "no-first-run", "window-size=1400,760", f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *(f"disable-{name}" for name in QUIET)]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(peer("chromedriver"))) as driver:
        yield driver


def rows(browser, table):
    script = "return [...document.getElementById(arguments[0]).rows].map(r => [...r.cells].map(c => c.textContent))"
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
        until(lambda: rows(browser, "jobs")[0][0] == "2" and float(rows(browser, "jobs")[0][4][:-1]) > 5)
        keep_screenshot(browser, "gpubio.png")

        (board, laptop, server), (job, earlier) = rows(browser, "workers"), rows(browser, "jobs")
        assert [board[0], laptop[0], server[0]] == [MARKUP, "laptop", "server"]
        assert server[1].startswith(rig.status()["workers"][2]["device"])
        speeds, shares = ([float(row[column].split()[-1].strip("%")) for row in (server, laptop)] for column in (5, 6))
        assert speeds[0] > 2 * speeds[1] and shares[0] > shares[1]
        assert job[1:4] == [f"{MARKUP} job", "any worker", "running"] and " min " in job[7]
        assert earlier[2:6] == ["laptop, CPU only", "done", "100.0%", "2 of 2"]
        assert not browser.find_elements(By.TAG_NAME, "img") and browser.execute_script("return window.ran") is None

        browser.find_element(By.LINK_TEXT, "Status").click()
        names = "return [...Bokeh.documents[0]._all_models.values()].flatMap(m => [...(m.data?.name ?? [])])"
        until(lambda: browser.execute_script("return window.Bokeh?.documents?.length"))
        until(lambda: "simulate" in browser.execute_script(names))
        keep_screenshot(browser, "status.png")
        browser.find_element(By.LINK_TEXT, "Gpubio").click()
        until(lambda: browser.current_url == page and rows(browser, "jobs"))
        running.cancel()

    rig.scheduler.kill()
    until(browser.find_element(By.ID, "problem").is_displayed)
